// One window in one line, as `watch` prints it.

#pragma once

#include <string>
#include <vector>

#include "client/render/format.h"
#include "client/render/rows.h"
#include "client/views/breakdown.h"

namespace memd {

class WindowLine {
 public:
  struct Cells {
    std::vector<std::string> values;
    std::vector<std::string> errors;  // For CSV: the margin of each value that is an estimate.
  };

  // `format` is a table or CSV.
  WindowLine(const v1::Source& source, Format format);

  const std::vector<Heading>& headings() const { return headings_; }
  const std::vector<Heading>& error_headings() const { return error_headings_; }

  // Rows have the key `op` and those of the source's partition; for page faults they need only `op`. The timer's rows
  // cover all CPU time.
  Cells CellsOf(const v1::Answer& window) const;

 private:
  void AddEstimateHeadings(const v1::Source& source);
  void AddHeading(absl::string_view for_people, absl::string_view for_programs);

  const Partition& partition_;
  const bool for_people_;
  std::vector<size_t> parts_;  // Those that are shown.
  std::vector<Heading> headings_;
  std::vector<Heading> error_headings_;
};

}  // namespace memd
