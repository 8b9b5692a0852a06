#include "profile/analysis/cpu_time.h"

#include "base/status_macros.h"

namespace memd {

void CountAllCpuTime(v1::QueryRequest& query) {
  KeepToOps(query, {"load", "store", "prefetch", "unknown", "branch", "other"});
}

v1::QueryRequest ForAllCpuTime(v1::QueryRequest query) {
  KeepFiltersOn("host,workload,cgroup,pod,container,comm,pid,tid,cpu,cpu_node", query);
  CountAllCpuTime(query);
  return query;
}

absl::StatusOr<CpuTimes> AskCpuTimes(Backend& backend, const v1::QueryRequest& query, const v1::Summary& summary,
                                     absl::string_view keys) {
  CpuTimes times;
  const auto take = [&](const TypedRow& row) {
    times[{row.row().values().begin(), row.row().values().end()}] += row.measures();
  };
  RETURN_IF_ERROR(AskRows(backend, OverTimeOf(summary, ForAllCpuTime(WithOnlyKeys(query, keys))), take).status());
  return times;
}

}  // namespace memd
