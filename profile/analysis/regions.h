// The mappings of each process, with what the samples tell of their pages.

#pragma once

#include <array>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/memory_region.h"

namespace memd {

struct Regions {
  // Host, workload, pid, mapping, kind of memory and, for an anonymous mapping, its size.
  using Id = std::array<std::string, 6>;

  static v1::QueryRequest QueryFor(const v1::QueryRequest& asked, const Backend& backend);
  static absl::StatusOr<Regions> Ask(const v1::QueryRequest& asked, Backend& backend);

  // All that the region's process has cost.
  const Measures& ProcessOf(const Id& region);

  v1::Summary summary;
  std::map<Id, MemoryRegion> each;
  MemoryRegion all;
  CpuTimes processes;  // By pid and, if there are several, host.
};

}  // namespace memd
