// Reads again what can change in a running process without a record. It may move to another cgroup, unmap or move
// memory, or name anonymous memory.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "daemon/discovery/workloads.h"
#include "daemon/kernel/clock.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/side_band.h"

namespace memd {

class ProcessRefresher {
 public:
  // All of these must outlive it.
  ProcessRefresher(const Machine& machine, Opener& opener, Workloads& workloads, const Clock& clock)
      : machine_(machine), opener_(opener), workloads_(workloads), clock_(clock) {}

  // Nothing if the process is gone, or was asked about only a moment ago.
  std::optional<perf::Cgroup> ReadCgroup(uint32_t pid);
  std::optional<perf::Maps> ReadMaps(uint32_t pid, uint64_t as_of_ns);

 private:
  const Machine& machine_;
  Opener& opener_;
  Workloads& workloads_;
  const Clock& clock_;
  absl::flat_hash_map<uint32_t, absl::Duration> cgroup_read_at_;
};

}  // namespace memd
