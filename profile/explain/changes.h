// Compares one host with the time before, or with a baseline: who got slower, and who started or grew.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/explain/survey.h"

namespace memd {

// Enough to place a change within 20 s of the default ten minutes, and few enough that each has many samples.
inline constexpr uint32_t kChangeSlices = 30;

struct Changes {
  Findings findings;
  std::vector<v1::ExplainReport::Change> changes;
};

// With `is_asked_for`, the user wants to know what changed. Short changes then count, and a workload that started or
// grew is a finding if its accesses are slow. Otherwise it is only listed, since programs start all the time.
absl::StatusOr<Changes> CompareWithTimeBefore(const Survey& survey, bool is_asked_for);

// Fails if the sources do not compare.
absl::StatusOr<Changes> CompareWithBaseline(const Survey& survey, const Survey& baseline);

}  // namespace memd
