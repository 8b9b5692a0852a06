// Findings of false sharing, true sharing, and contention that has no verdict.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/explain/survey.h"

namespace memd {

struct SharingFindings {
  Findings findings;
  // By workload and data: loads that another chip served from a contended line, and so not from its memory.
  std::map<std::pair<std::string, std::string>, uint64_t> other_chip_loads;
  std::vector<std::string> notes;
};

absl::StatusOr<SharingFindings> FindSharing(const Survey& survey);

}  // namespace memd
