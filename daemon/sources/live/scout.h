// Looks at processes while they are still there. Rounds come once a second, and by then a short-lived process is gone,
// and perhaps its binary, its container and its map of JIT code with it.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "daemon/discovery/workloads.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/naming/finder.h"
#include "daemon/sources/live/listener.h"

namespace memd {

// It has small rings of its own, which hear only of programs and code, and wake it at once. It also reads what no
// record tells: cgroups, names of anonymous memory, and the kernel's layout. Whatever it misses costs only names.
class Scout {
 public:
  // All of these must outlive it.
  struct Environment {
    Opener& opener;
    const Machine& machine;
    const Clock& clock;
    CpuMeter& meter;
    Finder& finder;
    Workloads& workloads;
  };

  // Listens from now on, but has no thread until Start().
  explicit Scout(Environment environment);
  ~Scout();
  void Start();

  // Any thread may call these. What was found comes as side band, which applies from its time or, if that is 0, to all
  // samples not yet counted.
  std::vector<perf::SideBand> TakeFindings();
  // For processes that have been sampled lately.
  void LookAgain(std::span<const uint32_t> pids);

 private:
  struct Visit {
    absl::Duration next;
    absl::Duration interval;
  };

  void Run(const std::stop_token& stop);
  void FollowCpus();
  void FollowKernel();
  void Listen();
  void Revisit();
  void ReadAnonymousNames(uint32_t pid);
  void Report(perf::SideBand record);

  const Environment environment_;
  EventIo io_;
  EventPlan event_;
  std::map<uint32_t, std::unique_ptr<Listener>> listeners_;  // By CPU.
  absl::flat_hash_map<uint32_t, uint32_t> parents_;          // Of recent forks.
  absl::flat_hash_map<uint32_t, Visit> maps_visits_;
  std::string modules_ = "not read";
  uint64_t kernel_generation_ = 0;

  std::mutex mutex_;
  std::vector<perf::SideBand> findings_;
  std::vector<uint32_t> sampled_;

  std::jthread thread_;
};

}  // namespace memd
