// For a source whose cost is CPU time: all the time that workloads, processes or threads ran, which is what the time in
// their loads and stores is a share of.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/analysis/rows.h"

namespace memd {

inline bool IsCpuTime(const v1::Summary& summary) {
  return summary.source().abilities().cost() == v1::Abilities::COST_CPU_TIME;
}

// Makes `query` count every timer sample, whatever its instruction, unless it names operations itself.
void CountAllCpuTime(v1::QueryRequest& query);
// The query for all CPU time of the tasks that `query` selects. Filters on code, data or operation are dropped.
v1::QueryRequest ForAllCpuTime(v1::QueryRequest query);

// By the values of `keys`, which are separated by commas, over the time of `summary`.
using CpuTimes = std::map<std::vector<std::string>, Measures>;
absl::StatusOr<CpuTimes> AskCpuTimes(Backend& backend, const v1::QueryRequest& query, const v1::Summary& summary,
                                     absl::string_view keys);

}  // namespace memd
