// Adds up rows that have been printed already, into an answer again.

#pragma once

#include <cstdint>
#include <span>

#include "profile/query/query.h"
#include "profile/table/table_builder.h"

namespace memd {

class AnswerSum {
 public:
  explicit AnswerSum(const KeyList& keys);

  // A value for each key.
  void Add(std::span<const absl::string_view> values, const Measures& measures);

  // Sets the summary's keys and its number of rows.
  absl::Status Finish(v1::Summary summary, uint32_t limit, AnswerSink sink) const;

 private:
  KeyList keys_;
  TableBuilder rows_;  // Of text, whatever the keys are.
};

}  // namespace memd
