// Looks at processes while they are still there. Rounds come once a second, and by then a short-lived process is gone,
// and perhaps its binary, its container and its map of JIT code with it.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/discovery/workloads.h"
#include "daemon/naming/finder.h"
#include "daemon/sources/live/listener.h"

namespace memd {

// It has small rings of its own, which hear only of programs and code, and wake their reader at once. Whatever it
// misses costs only names.
class ExecListener {
 public:
  // All of these must outlive it. It listens to nothing yet.
  ExecListener(Kernel kernel, EventPlan event, Finder& finder, Workloads& workloads)
      : kernel_(kernel), finder_(finder), workloads_(workloads), event_(std::move(event)) {}

  // Listens to these CPUs from now on, with new rings for any that have been offline, however briefly. It wakes them
  // all.
  void FollowCpus(std::span<const uint32_t> cpus);

  // Makes the Finder hold the new binaries and JIT maps. Returns the cgroups of the processes that have called exec,
  // and the stamps of their binaries.
  std::vector<perf::SideBand> Drain();

  std::vector<int> fds() const;
  void CloseFailed(std::span<const int> fds);

 private:
  const Kernel kernel_;
  Finder& finder_;
  Workloads& workloads_;
  EventPlan event_;
  std::map<uint32_t, std::unique_ptr<Listener>> listeners_;  // By CPU.
  absl::flat_hash_map<uint32_t, uint32_t> parents_;          // Of recent forks.
};

}  // namespace memd
