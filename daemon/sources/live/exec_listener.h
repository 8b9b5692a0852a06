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
  // All of these must outlive it. It listens from now on.
  ExecListener(Kernel kernel, const Machine& machine, Finder& finder, Workloads& workloads);

  // Opens the rings of CPUs that have come online, however briefly they were gone.
  void FollowCpus();

  // Makes the Finder hold the new binaries and JIT maps, and returns the cgroups of the processes that have called
  // exec.
  std::vector<perf::SideBand> Drain();

  std::vector<int> fds() const;
  void CloseFailed(std::span<const int> fds);

 private:
  const Kernel kernel_;
  const Machine& machine_;
  Finder& finder_;
  Workloads& workloads_;
  EventPlan event_ = ExecEvent();
  std::map<uint32_t, std::unique_ptr<Listener>> listeners_;  // By CPU.
  absl::flat_hash_map<uint32_t, uint32_t> parents_;          // Of recent forks.
};

}  // namespace memd
