// The columns in which rows of an answer are shown.

#pragma once

#include <array>
#include <string>
#include <vector>

#include "client/render/format.h"
#include "client/render/rows.h"
#include "profile/analysis/mix.h"
#include "proto/memd.pb.h"

namespace memd {

// For programs: the keys, `samples`, `weight`, and more. For people: share, samples and mean latency, then the keys.
class AnswerRows {
 public:
  // `lead` are columns to put before the others.
  AnswerRows(const google::protobuf::RepeatedPtrField<std::string>& keys, Format format,
             std::vector<Heading> lead = {});

  const std::vector<Heading>& headings() const { return headings_; }

  // Valid until the next call, and as long as the arguments are.
  std::span<const absl::string_view> Cells(const v1::Row& row, const v1::Summary& summary,
                                           std::span<const absl::string_view> lead = {});

 private:
  const bool for_people_;
  std::vector<Heading> headings_;
  std::array<std::string, 4> numbers_;
  std::vector<absl::string_view> cells_;
};

// A table or CSV, whichever `format` is.
std::unique_ptr<RowWriter> NewRowWriter(Format format, const std::vector<Heading>& headings, Console& console);

}  // namespace memd
