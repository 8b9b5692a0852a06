#include "daemon/sources/live/discovery_thread.h"

#include <pthread.h>

#include <algorithm>
#include <functional>
#include <utility>

namespace memd {
namespace {

// It may follow execs for 300 ms without a pause, but in the long run for only one part in this many of the time.
constexpr int kRestFactor = 200;
constexpr absl::Duration kMostOwed = absl::Milliseconds(kRestFactor * 300);
constexpr absl::Duration kChoresInterval = absl::Seconds(1);
constexpr int kChoresBetweenCpuChecks = 10;  // A check wakes every CPU.
constexpr size_t kMaxFindings = 65536;       // They pile up only while the sampling thread is stalled.

}  // namespace

DiscoveryThread::DiscoveryThread(Environment environment, Options options)
    : environment_(environment),
      options_(options),
      execs_({environment.opener, io_}, environment.machine, environment.finder, environment.workloads),
      kernel_(environment.opener, environment.machine),
      processes_(environment.opener, environment.workloads, environment.clock) {}

void DiscoveryThread::Start() { thread_ = std::jthread(std::bind_front(&DiscoveryThread::Run, this)); }

void DiscoveryThread::Stop() {
  thread_.request_stop();
  io_.Wake();
  if (thread_.joinable()) thread_.join();
}

void DiscoveryThread::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "memd-discover");
  const Clock& clock = environment_.clock;
  absl::Duration next_chores = clock.Uptime();
  absl::Duration rested_at = next_chores;
  for (int chores = 0; !stop.stop_requested();) {
    if (rested_at - clock.Uptime() < kMostOwed) {
      const absl::Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
      Report(execs_.Drain());
      rested_at = std::max(rested_at, clock.Uptime()) + kRestFactor * (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before);
    }
    RefreshSampled();
    if (clock.Uptime() >= next_chores) {
      next_chores = clock.Uptime() + kChoresInterval;
      environment_.finder.ReleaseOld();
      if (options_.follows_cpus && ++chores % kChoresBetweenCpuChecks == 0) execs_.FollowCpus();
      ReadKernel();
    }
    environment_.meter.ChargeThisThread();

    const absl::Duration rest = rested_at - clock.Uptime() - kMostOwed;
    const bool rests = rest > absl::ZeroDuration();
    const std::vector<int> failed = io_.Wait(rests ? std::vector<int>() : execs_.fds(),
                                             std::min(next_chores - clock.Uptime(), rests ? rest : kChoresInterval));
    if (!failed.empty()) Report(execs_.Drain());  // A command's events end with it.
    execs_.CloseFailed(failed);
  }
}

void DiscoveryThread::ReadKernel() {
  environment_.meter.ChargeThisThread();
  if (options_.reads_kernel) Report(kernel_.ReadIfChanged());
  CpuMeter().ChargeThisThread();  // To no budget: sampling less would not make it cheaper.
  if (!has_read_kernel_.exchange(true)) has_read_kernel_.notify_all();
}

void DiscoveryThread::RefreshSampled() {
  std::vector<uint32_t> pids;
  {
    const MutexLock lock(mutex_);
    pids.swap(sampled_);
  }
  for (const uint32_t pid : pids) Report(processes_.Refresh(pid));
}

void DiscoveryThread::Report(std::vector<perf::SideBand> records) {
  const MutexLock lock(mutex_);
  for (perf::SideBand& record : records) {
    if (findings_.size() < kMaxFindings) findings_.push_back(std::move(record));
  }
}

std::vector<perf::SideBand> DiscoveryThread::TakeFindings() {
  const MutexLock lock(mutex_);
  return std::exchange(findings_, {});
}

void DiscoveryThread::Refresh(std::span<const uint32_t> pids) {
  if (pids.empty()) return;
  {
    const MutexLock lock(mutex_);
    sampled_.assign(pids.begin(), pids.end());
  }
  io_.Wake();
}

}  // namespace memd
