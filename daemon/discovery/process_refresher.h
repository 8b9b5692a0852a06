// Reads again what can change in a running process without a record: its cgroup, and the names of anonymous memory.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/discovery/workloads.h"
#include "daemon/kernel/clock.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/side_band.h"

namespace memd {

class ProcessRefresher {
 public:
  // All of these must outlive it.
  ProcessRefresher(Opener& opener, Workloads& workloads, const Clock& clock)
      : opener_(opener), workloads_(workloads), clock_(clock) {}

  // The records have the time 0.
  std::vector<perf::SideBand> Refresh(uint32_t pid);

 private:
  struct Schedule {
    absl::Duration next;
    absl::Duration interval;
  };

  bool AreMapsDue(uint32_t pid);

  Opener& opener_;
  Workloads& workloads_;
  const Clock& clock_;
  absl::flat_hash_map<uint32_t, Schedule> maps_schedules_;
};

}  // namespace memd
