// What each workload did in consecutive slices of the time asked about, and of the time before it.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "profile/explain/survey.h"

namespace memd {

struct HistorySlice {
  const Activity& ActivityOf(const std::string& workload) const { return memd::ActivityOf(workloads, workload); }

  absl::Time start;
  absl::Time end;
  double seconds = 0;  // Without its gaps.
  Measures total;
  Activities workloads;
};

struct HistorySlices {
  // The time before is as long as the time asked about, and at least a minute or three windows.
  static absl::StatusOr<HistorySlices> Ask(const Survey& survey, uint32_t count);

  std::vector<HistorySlice> slices;
  size_t first_asked = 0;  // The first slice that reaches into the time asked about.
};

}  // namespace memd
