// The thread that finds out what no record tells, or would tell too late. It reads /proc and opens files, so that the
// sampling thread cannot block on them.

#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "daemon/discovery/kernel_layout.h"
#include "daemon/discovery/process_refresher.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/kernel/time_allowance.h"
#include "daemon/sources/feedback.h"
#include "daemon/sources/live/exec_listener.h"
#include "daemon/sources/live/moved_memory.h"

namespace memd {

class DiscoveryThread {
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
  struct Options {
    // Whether FollowCpus() will tell which. If not, as for one command, it listens to all that are online.
    bool follows_cpus = true;
    bool reads_kernel = true;
    EventPlan exec_event = ExecEvent();
  };

  // Listens from now on, but has no thread until Start().
  DiscoveryThread(Environment environment, Options options);
  ~DiscoveryThread() { Stop(); }
  void Start();
  // After Start(), waits until the kernel's layout is among the findings.
  void AwaitKernel() const { has_read_kernel_.wait(false); }
  void Stop();

  // Any thread may call these. What was found comes as side band, which applies from its time or, if that is 0, to all
  // samples not yet counted.
  std::vector<perf::SideBand> TakeFindings();
  // Listens for execs on these CPUs. Before Start(), it does so at once.
  void FollowCpus(std::vector<uint32_t> cpus);

  // The sampling thread calls this. It reads the cgroups of the processes that were sampled, and the mappings of those
  // that are due for it. `as_of_ns` is the time of the newest side band that has been handed on.
  void Refresh(const Feedback& feedback, uint64_t as_of_ns);

  // The sampling thread calls this before a round is counted. It waits up to 30 ms for mappings. See MovedMemory.
  void CorrectMovedMemory(Round& round);

 private:
  // Mappings that the sampling thread is waiting for.
  struct AwaitedMaps {
    std::vector<uint32_t> pids;
    std::promise<std::vector<perf::Maps>> maps;
  };

  void Run(const std::stop_token& stop);
  void ReadKernel();
  std::optional<std::vector<uint32_t>> TakeNewCpus();
  bool HasRequests();
  void RefreshSampled();
  std::vector<perf::Maps> AwaitMaps(std::span<const uint32_t> pids);
  void ReadAwaitedMaps();
  void Report(std::vector<perf::SideBand> records);

  const Environment environment_;
  const Options options_;
  EventIo io_;
  ExecListener execs_;
  KernelLayout kernel_;
  ProcessRefresher processes_;
  TimeAllowance execs_allowance_;
  TimeAllowance refresh_allowance_;
  std::atomic<bool> has_read_kernel_ = false;  // Set by the thread, after it has reported the layout.
  // Only the sampling thread uses these two.
  MovedMemory moved_;
  TimeAllowance waiting_allowance_;

  Mutex mutex_;
  std::optional<AwaitedMaps> awaited_ ABSL_GUARDED_BY(mutex_);
  std::vector<perf::SideBand> findings_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> sampled_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::vector<uint32_t>> new_cpus_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> to_check_ ABSL_GUARDED_BY(mutex_);
  uint64_t check_as_of_ns_ ABSL_GUARDED_BY(mutex_) = 0;

  std::jthread thread_;
};

}  // namespace memd
