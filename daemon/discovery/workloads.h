// Names a process's pod, container or unit from what is on the node. It asks no server.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "daemon/discovery/cgroup_path.h"
#include "daemon/kernel/clock.h"
#include "daemon/kernel/machine.h"
#include "daemon/kernel/opener.h"
#include "decoders/perf/side_band.h"

namespace memd {

// Any thread may call it, and may then wait for a disk.
class Workloads {
 public:
  // All must outlive it. Without an opener, it finds only the names that this process may read.
  Workloads(const Machine& machine, const Clock& clock, Opener* opener = nullptr)
      : machine_(machine), clock_(clock), opener_(opener) {}

  // Gives nothing if the process is gone.
  std::optional<perf::Cgroup> Of(uint32_t pid);

 private:
  struct Entry {
    perf::Cgroup cgroup;
    absl::Duration expires;
  };

  Entry Name(const CgroupOwner& owner, uint32_t pid) const;

  const Machine& machine_;
  const Clock& clock_;
  Opener* const opener_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, Entry> known_ ABSL_GUARDED_BY(mutex_);  // By the text of /proc/PID/cgroup.
  size_t known_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace memd
