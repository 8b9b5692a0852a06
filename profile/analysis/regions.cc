#include "profile/analysis/regions.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace memd {
namespace {

std::vector<std::string> ProcessKey(const std::string& pid, const std::string& host) {
  return host.empty() ? std::vector{pid} : std::vector{pid, host};
}

absl::string_view HostKey(const Backend& backend) { return backend.HasManyHosts() ? "host" : ""; }

}  // namespace

v1::QueryRequest Regions::QueryFor(const v1::QueryRequest& asked, const Backend& backend) {
  return WithKeys(WithOnlyKeys(asked, "workload,pid,dso_daddr,data_kind,mapping_size,data_page_size,tlb,hot_range"),
                  HostKey(backend));
}

absl::StatusOr<Regions> Regions::Ask(const v1::QueryRequest& asked, Backend& backend) {
  Regions regions;
  const auto take = [&](const TypedRow& row) {
    regions.processes[ProcessKey(row["pid"], row["host"])] += row.measures();
    if (row.access().tlb == Tlb::kUnknown && !row.Number("hot_range")) return;
    const std::string size = row["dso_daddr"] == "[anon]" ? row["mapping_size"] : "";
    regions.each[{row["host"], row["workload"], row["pid"], row["dso_daddr"], row["data_kind"], size}].Add(row);
    regions.all.Add(row);
  };
  const v1::QueryRequest query = QueryFor(asked, backend);
  ASSIGN_OR_RETURN(regions.summary, AskRowsBySource(backend, query, WithKeys(query, "footprint,access_size"), take));
  if (IsCpuTime(regions.summary)) {
    ASSIGN_OR_RETURN(regions.processes,
                     AskCpuTimes(backend, query, regions.summary, absl::StrCat("pid,", HostKey(backend))));
  }
  return regions;
}

const Measures& Regions::ProcessOf(const Id& region) {
  const auto& [host, workload, pid, mapping, kind, size] = region;
  return processes[ProcessKey(pid, host)];
}

}  // namespace memd
