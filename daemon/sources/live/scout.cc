#include "daemon/sources/live/scout.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "daemon/discovery/kallsyms.h"
#include "daemon/discovery/proc.h"
#include "daemon/sources/live/ring_sizes.h"

namespace memd {
namespace {

// It may follow records for 300 ms without a pause, but in the long run for only one part in this many of the time.
constexpr int kRestFactor = 200;
constexpr absl::Duration kMostOwed = absl::Milliseconds(kRestFactor * 300);
constexpr absl::Duration kChoresInterval = absl::Seconds(1);
constexpr int kChoresBetweenPulses = 10;
constexpr size_t kMaxRemembered = 4096;
constexpr size_t kMaxFindings = 65536;

// The kernel refuses the empty range only if it does not know the request.
bool KernelNamesMemory() {
  constexpr int kSetVma = 0x53564D41;
  static const bool known = prctl(kSetVma, 0, 0, 0, 0) == 0;
  return known;
}

}  // namespace

Scout::Scout(Environment environment) : environment_(environment), event_(ScoutEvent()) { FollowCpus(); }

Scout::~Scout() {
  thread_.request_stop();
  io_.Wake();
}

void Scout::Start() { thread_ = std::jthread(std::bind_front(&Scout::Run, this)); }

void Scout::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "memd-scout");
  const Clock& clock = environment_.clock;
  absl::Duration next_chores = clock.Uptime();
  absl::Duration rested_at = next_chores;
  for (int chores = 0; !stop.stop_requested();) {
    if (rested_at - clock.Uptime() < kMostOwed) {
      const absl::Duration before = CpuTime(CLOCK_THREAD_CPUTIME_ID);
      Listen();
      rested_at = std::max(rested_at, clock.Uptime()) + kRestFactor * (CpuTime(CLOCK_THREAD_CPUTIME_ID) - before);
    }
    Revisit();
    if (clock.Uptime() >= next_chores) {
      next_chores = clock.Uptime() + kChoresInterval;
      environment_.finder.ReleaseOld();
      if (++chores % kChoresBetweenPulses == 0) FollowCpus();
      FollowKernel();
    }
    environment_.meter.ChargeThisThread();

    const absl::Duration rest = rested_at - clock.Uptime() - kMostOwed;
    const bool rests = rest > absl::ZeroDuration();
    std::vector<int> fds;
    for (const auto& [cpu, listener] : listeners_) {
      if (!rests) fds.push_back(listener->fd());
    }
    const std::vector<int> failed =
        io_.Wait(fds, std::min(next_chores - clock.Uptime(), rests ? rest : kChoresInterval));
    std::erase_if(listeners_, [&](const auto& entry) { return std::ranges::count(failed, entry.second->fd()) > 0; });
  }
}

void Scout::FollowCpus() {
  std::erase_if(listeners_, [](const auto& entry) { return !entry.second->CheckPulse().ok(); });
  for (const uint32_t cpu : environment_.machine.OnlineCpus()) {
    std::vector<std::string> losses;
    if (listeners_.contains(cpu) ||
        (!event_.fallbacks.empty() && !Negotiate(environment_.opener, cpu, event_, losses).ok())) {
      continue;
    }
    absl::StatusOr<std::unique_ptr<Listener>> listener =
        Listener::Open({environment_.opener, io_}, event_, cpu, RingSizes::kScoutBytes);
    if (listener.ok()) listeners_[cpu] = *std::move(listener);
  }
}

// No record tells of a module.
void Scout::FollowKernel() {
  std::string modules;
  for (const absl::string_view line : absl::StrSplit(environment_.machine.Read("/proc/modules"), '\n')) {
    absl::StrAppend(&modules, line.substr(0, line.find(' ') + 1));
  }
  if (modules == std::exchange(modules_, modules)) return;
  const absl::StatusOr<Fd> kallsyms = environment_.opener.OpenKernelSymbols();
  if (!kallsyms.ok()) return;
  for (perf::SideBand& record : DescribeKernel(*kallsyms, ++kernel_generation_)) Report(std::move(record));
  CpuMeter().ChargeThisThread();  // To no budget: sampling less would not make it cheaper.
}

void Scout::Listen() {
  std::vector<perf::SideBand> records;
  for (const auto& [cpu, listener] : listeners_) {
    listener->Drain([&](perf::SideBand record) { records.push_back(std::move(record)); });
  }
  if (parents_.size() > kMaxRemembered) parents_.clear();
  // What is quickest and goes first comes first: the cgroup goes with the process.
  for (const perf::SideBand& record : records) {
    if (const auto* fork = std::get_if<perf::Fork>(&record.what);
        fork != nullptr && fork->child.pid == fork->child.tid) {
      parents_[fork->child.pid] = fork->parent.pid;
    }
    const auto* comm = std::get_if<perf::Comm>(&record.what);
    if (comm == nullptr || !comm->exec) continue;
    environment_.finder.ReleaseJitMap(comm->task.pid);
    if (std::optional<perf::Cgroup> cgroup = environment_.workloads.Of(comm->task.pid)) {
      Report({record.time_ns, *std::move(cgroup)});
    }
  }
  absl::flat_hash_set<uint32_t> jit_pids;
  for (const perf::SideBand& record : records) {
    const auto* mmap = std::get_if<perf::Mmap>(&record.what);
    if (mmap == nullptr) continue;
    const Object object = Object::Of(*mmap);
    // If the process has gone, its parent most likely sees the same files.
    const auto parent = parents_.find(mmap->task.pid);
    if (object.file) environment_.finder.Find(*object.file, parent == parents_.end() ? 0 : parent->second);
    if (object.jit && jit_pids.insert(mmap->task.pid).second) environment_.finder.FindJitMap(mmap->task.pid);
  }
}

void Scout::Revisit() {
  std::vector<uint32_t> pids;
  {
    const std::lock_guard lock(mutex_);
    pids.swap(sampled_);
  }
  for (const uint32_t pid : pids) {
    if (std::optional<perf::Cgroup> cgroup = environment_.workloads.Of(pid)) Report({0, *std::move(cgroup)});
    if (KernelNamesMemory()) ReadAnonymousNames(pid);
  }
}

// Reading a process's maps takes its lock for a moment, so it is done less and less often.
void Scout::ReadAnonymousNames(uint32_t pid) {
  constexpr absl::Duration kLongestInterval = absl::Minutes(5);
  const absl::Duration now = environment_.clock.Uptime();
  if (maps_visits_.size() > kMaxRemembered) maps_visits_.clear();
  Visit& visit = maps_visits_.try_emplace(pid, Visit{now, absl::Seconds(1)}).first->second;
  if (now < visit.next) return;
  visit = {now + visit.interval, std::min(2 * visit.interval, kLongestInterval)};
  for (perf::Mmap& mmap : ReadMaps(environment_.opener, pid)) {
    if (mmap.path.starts_with("[anon")) Report({0, std::move(mmap)});
  }
}

void Scout::Report(perf::SideBand record) {
  const std::lock_guard lock(mutex_);
  if (findings_.size() < kMaxFindings) findings_.push_back(std::move(record));
}

std::vector<perf::SideBand> Scout::TakeFindings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(findings_, {});
}

void Scout::LookAgain(std::span<const uint32_t> pids) {
  if (pids.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    sampled_.assign(pids.begin(), pids.end());
  }
  io_.Wake();
}

}  // namespace memd
