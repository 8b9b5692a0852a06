#include "daemon/sources/live/discovery_thread.h"

#include <pthread.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "daemon/discovery/proc.h"

namespace memd {
namespace {

// The shares of a core for following execs and for reading sampled processes again, and the most that each saves up.
// The opener's part of the work comes on top, and is up to as much again.
constexpr double kExecsShare = 0.0015, kRefreshShare = 0.001;
constexpr absl::Duration kExecsSaved = absl::Milliseconds(200), kRefreshSaved = absl::Milliseconds(100);
// The sampling thread may wait this long for a process's mappings, and this share of its time in all.
constexpr absl::Duration kLongestWait = absl::Milliseconds(30), kWaitingSaved = absl::Milliseconds(200);
constexpr double kWaitingShare = 0.001;
// Waking for each record is most of what an exec costs. So as the allowance runs out, records are left to gather for up
// to this long.
constexpr absl::Duration kLongestGathering = absl::Milliseconds(20);
constexpr double kUsedBeforeGathering = 0.25;
// Each second's feedback wakes the thread anyway, and falls between these two, so chores seldom need a waking of their
// own.
constexpr absl::Duration kLeastBetweenChores = absl::Milliseconds(600), kMostBetweenChores = absl::Milliseconds(1300);
constexpr absl::Duration kMostMeteredPerChores = absl::Milliseconds(5);  // Twice the two shares.
constexpr size_t kMaxFindings = 65536;  // They pile up only while the sampling thread is stalled.

// By way of the finder, whose opener may keep a copy for naming.
Fd OpenKernelSymbols(Finder& finder) {
  std::vector<Fd> files = finder.FindKernel({});
  return files.empty() ? Fd() : std::move(files.front());
}

}  // namespace

DiscoveryThread::DiscoveryThread(Environment environment, Options options)
    : environment_(environment),
      options_(options),
      execs_({environment.opener, io_}, options.exec_event, environment.finder, environment.workloads),
      kernel_([&finder = environment.finder] { return OpenKernelSymbols(finder); }, environment.machine),
      processes_(environment.machine, environment.opener, environment.workloads, environment.clock),
      execs_allowance_(kExecsShare, kExecsSaved),
      refresh_allowance_(kRefreshShare, kRefreshSaved),
      waiting_allowance_(kWaitingShare, kWaitingSaved) {
  if (!options.follows_cpus) execs_.FollowCpus(environment.machine.OnlineCpus());
}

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
  absl::Duration before_waiting = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  absl::Duration metered = before_waiting;
  while (!stop.stop_requested()) {
    ReadAwaitedMaps();
    if (!execs_allowance_.IsSpent(clock.Uptime())) {
      Report(execs_.Drain());
      execs_allowance_.Spend(clock.Uptime(), CpuTime(CLOCK_THREAD_CPUTIME_ID) - before_waiting);
    }
    RefreshSampled();
    if (clock.Uptime() >= next_chores - kMostBetweenChores + kLeastBetweenChores) {
      next_chores = clock.Uptime() + kMostBetweenChores;
      // A burst is paid from the thread's own allowances, and sampling less would not make it cheaper.
      const bool is_burst = CpuTime(CLOCK_THREAD_CPUTIME_ID) - metered > kMostMeteredPerChores;
      is_burst ? CpuMeter().ChargeThisThread() : environment_.meter.ChargeThisThread();
      environment_.finder.ReleaseOld();
      if (const std::optional<std::vector<uint32_t>> cpus = TakeNewCpus()) execs_.FollowCpus(*cpus);
      ReadKernel();
      metered = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    }

    before_waiting = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    const absl::Duration now = clock.Uptime();
    const double used = std::clamp(1 - absl::FDivDuration(execs_allowance_.Left(now), kExecsSaved), 0.0, 1.0);
    if (used > kUsedBeforeGathering) {
      const absl::Duration rest = execs_allowance_.TimeToWait(now) + kLongestGathering * used * used;
      io_.Wait({}, std::min(rest, next_chores - now));
      if (execs_allowance_.IsSpent(clock.Uptime()) || stop.stop_requested() || HasRequests()) continue;
    }
    const std::vector<int> failed = io_.Wait(execs_.fds(), next_chores - clock.Uptime());
    if (!failed.empty()) Report(execs_.Drain());  // A command's events end with it.
    execs_.CloseFailed(failed);
  }
}

void DiscoveryThread::ReadKernel() {
  if (options_.reads_kernel) Report(kernel_.ReadIfChanged());
  CpuMeter().ChargeThisThread();  // To no budget: sampling less would not make it cheaper.
  if (!has_read_kernel_.exchange(true)) has_read_kernel_.notify_all();
}

void DiscoveryThread::FollowCpus(std::vector<uint32_t> cpus) {
  if (!thread_.joinable()) return execs_.FollowCpus(cpus);
  const MutexLock lock(mutex_);
  new_cpus_ = std::move(cpus);
}

std::optional<std::vector<uint32_t>> DiscoveryThread::TakeNewCpus() {
  const MutexLock lock(mutex_);
  return std::exchange(new_cpus_, std::nullopt);
}

bool DiscoveryThread::HasRequests() {
  const MutexLock lock(mutex_);
  return awaited_ || !sampled_.empty() || !to_check_.empty();
}

void DiscoveryThread::RefreshSampled() {
  std::vector<uint32_t> sampled;
  std::vector<uint32_t> to_check;
  uint64_t as_of_ns = 0;
  {
    const MutexLock lock(mutex_);
    sampled.swap(sampled_);
    to_check.swap(to_check_);
    as_of_ns = check_as_of_ns_;
  }
  const auto refresh = [&](auto read) {
    const absl::Duration now = environment_.clock.Uptime();
    if (refresh_allowance_.IsSpent(now)) return;
    const absl::Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
    if (auto found = read()) {
      std::vector<perf::SideBand> records;
      records.push_back({0, *std::move(found)});
      Report(std::move(records));
    }
    refresh_allowance_.Spend(now, CpuTime(CLOCK_THREAD_CPUTIME_ID) - before);
  };
  // The two kinds take turns, so that neither starves the other when the allowance is short.
  for (size_t i = 0; i < std::max(sampled.size(), to_check.size()); ++i) {
    if (i < sampled.size()) refresh([&] { return processes_.ReadCgroup(sampled[i]); });
    if (i < to_check.size()) refresh([&] { return processes_.ReadMaps(to_check[i], as_of_ns); });
  }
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

void DiscoveryThread::CorrectMovedMemory(Round& round) {
  moved_.Correct(round, [this](std::span<const uint32_t> pids) { return AwaitMaps(pids); });
}

std::vector<perf::Maps> DiscoveryThread::AwaitMaps(std::span<const uint32_t> pids) {
  const absl::Duration began = environment_.clock.Uptime();
  if (!thread_.joinable() || waiting_allowance_.IsSpent(began)) return {};
  std::future<std::vector<perf::Maps>> maps;
  {
    const MutexLock lock(mutex_);
    maps = awaited_.emplace(AwaitedMaps{{pids.begin(), pids.end()}, {}}).maps.get_future();
  }
  io_.Wake();
  const bool is_ready = maps.wait_for(absl::ToChronoNanoseconds(kLongestWait)) == std::future_status::ready;
  waiting_allowance_.Spend(began, environment_.clock.Uptime() - began);
  return is_ready ? maps.get() : std::vector<perf::Maps>();
}

void DiscoveryThread::ReadAwaitedMaps() {
  std::optional<AwaitedMaps> awaited;
  {
    const MutexLock lock(mutex_);
    awaited.swap(awaited_);
  }
  if (!awaited) return;
  std::vector<perf::Maps> all;
  for (const uint32_t pid : awaited->pids) {
    if (std::optional<perf::Maps> maps = DescribeMaps(environment_.opener, pid)) all.push_back(*std::move(maps));
  }
  awaited->maps.set_value(std::move(all));
}

void DiscoveryThread::Refresh(const Feedback& feedback, uint64_t as_of_ns) {
  if (!feedback.sampled_pids.empty()) moved_.NoteSampled(feedback.sampled_pids);
  if (feedback.sampled_pids.empty() && feedback.pids_to_check.empty()) return;
  {
    const MutexLock lock(mutex_);
    if (!feedback.sampled_pids.empty()) sampled_ = feedback.sampled_pids;
    if (!feedback.pids_to_check.empty()) {
      to_check_ = feedback.pids_to_check;
      check_as_of_ns_ = as_of_ns;
    }
  }
  io_.Wake();
}

}  // namespace memd
