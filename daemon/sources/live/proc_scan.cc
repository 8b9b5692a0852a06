#include "daemon/sources/live/proc_scan.h"

#include <algorithm>
#include <utility>

#include "daemon/discovery/proc.h"
#include "daemon/kernel/cpu_meter.h"

namespace memd {
namespace {

constexpr size_t kBatchProcesses = 64;
// A few processes can have so many threads or mappings that the others have to wait for the next batch.
constexpr size_t kBatchRecords = 8192;
// The CPU time that scanning may take at once. It reads about two million mappings, which is all that most hosts have.
constexpr absl::Duration kFirstAllowance = absl::Seconds(2);
// The share of a core that scanning may take after that.
constexpr double kLastingShare = 0.002;
// For each process, the opener's work and the sampling thread's are about as much again as the reader's own.
constexpr int kCostFactor = 2;

uint32_t PidOf(const perf::SideBand& record) {
  return std::visit(
      [](const auto& what) {
        if constexpr (requires { what.child; }) {
          return what.child.pid;
        } else if constexpr (requires { what.task; }) {
          return what.task.pid;
        } else {
          return perf::kNoTask;
        }
      },
      record.what);
}

}  // namespace

ProcScan::ProcScan(std::string proc, Opener& opener, const Clock& clock, Workloads& workloads, Finder* finder)
    : proc_(std::move(proc)),
      opener_(opener),
      clock_(clock),
      workloads_(workloads),
      finder_(finder),
      allowance_(kLastingShare, kFirstAllowance * kCostFactor) {}

void ProcScan::Start(uint64_t time_ns) {
  is_listing_ = true;
  is_sorted_ = false;
  unmapped_.clear();
  census_ = {time_ns, {}};
  batch_ = std::async(std::launch::async, &ProcScan::Sort, this);
}

ProcScan::Batch ProcScan::Sort() const {
  std::vector<std::pair<Activity, uint32_t>> processes;
  for (const uint32_t pid : ListIds(proc_)) processes.emplace_back(ReadActivity(proc_, pid), pid);
  std::ranges::sort(processes, std::greater());
  Batch batch;
  for (const auto& [activity, pid] : processes) {
    batch.pids_left.push_back(pid);
    batch.active += activity.is_running ? 1 : 0;
  }
  batch.cpu_time = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  return batch;
}

void ProcScan::StartBatch() {
  const bool can_afford = !allowance_.IsSpent(clock_.Uptime());
  std::deque<uint32_t>& pids = is_listing_ ? unlisted_ : unmapped_;
  if (pids.empty() || (!is_listing_ && !can_afford)) return;
  const auto end = pids.begin() + static_cast<ptrdiff_t>(std::min(pids.size(), kBatchProcesses));
  job_ = {{pids.begin(), end}, is_listing_, can_afford || active_left_ > 0};
  job_pids_ = {pids.begin(), end};
  pids.erase(pids.begin(), end);
  batch_ = std::async(std::launch::async, &ProcScan::Read, this, job_);
}

ProcScan::Batch ProcScan::Read(const Job& job) {
  Batch batch;
  size_t mappings = 0;
  auto pid = job.pids.begin();
  for (; pid != job.pids.end() && batch.records.size() + mappings < kBatchRecords; ++pid) {
    if (job.reads_tasks) {
      if (!DescribeTasks(proc_, *pid, batch.records)) continue;
      if (std::optional<perf::Cgroup> cgroup = workloads_.Of(*pid))
        batch.records.emplace_back().what = *std::move(cgroup);
    }
    std::optional<perf::Maps> maps = job.reads_maps ? DescribeMaps(opener_, *pid) : std::nullopt;
    if (!maps) continue;
    mappings += maps->mappings.size();
    if (finder_ != nullptr) HoldBinaries(maps->mappings);
    batch.records.emplace_back().what = *std::move(maps);
  }
  batch.pids_left.assign(pid, job.pids.end());
  batch.cpu_time = CpuTime(CLOCK_THREAD_CPUTIME_ID);
  return batch;
}

// A process that is about to end would take a deleted binary, or its container's, with it.
void ProcScan::HoldBinaries(const std::vector<perf::Mmap>& mappings) {
  constexpr size_t kMaxHeld = 256;
  for (const perf::Mmap& mmap : mappings) {
    if (!mmap.executable || held_inodes_.size() == kMaxHeld || !held_inodes_.insert(mmap.file.inode).second) continue;
    if (const std::optional<MappedFile> file = Object::Of(mmap).file) finder_->Find(*file);
  }
}

void ProcScan::Continue(uint64_t time_ns, Round& round) {
  if (is_reading()) {
    for (const perf::SideBand& record : round.side_band) {
      if (job_pids_.contains(PidOf(record))) meanwhile_.push_back(record);
    }
    if (batch_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    Take(batch_.get(), time_ns, round);
  }
  if (is_listing_ && unlisted_.empty()) {
    is_listing_ = false;
    round.census = std::exchange(census_, {});
  }
  StartBatch();
}

void ProcScan::Take(Batch batch, uint64_t time_ns, Round& round) {
  allowance_.Spend(clock_.Uptime(), batch.cpu_time * kCostFactor);
  std::deque<uint32_t>& pids = is_listing_ ? unlisted_ : unmapped_;
  pids.insert(pids.begin(), batch.pids_left.begin(), batch.pids_left.end());
  if (!std::exchange(is_sorted_, true)) {
    active_left_ = batch.active;
    return;
  }
  job_.pids.resize(job_.pids.size() - batch.pids_left.size());
  active_left_ -= std::min(active_left_, job_.pids.size());
  if (!job_.reads_maps) unmapped_.insert(unmapped_.end(), job_.pids.begin(), job_.pids.end());

  for (const uint32_t pid : batch.pids_left) job_pids_.erase(pid);
  std::erase_if(meanwhile_, [&](const perf::SideBand& record) { return !job_pids_.contains(PidOf(record)); });
  for (std::vector<perf::SideBand>* records : {&batch.records, &meanwhile_}) {
    for (perf::SideBand& record : *records) {
      if (const auto* fork = std::get_if<perf::Fork>(&record.what); fork != nullptr && is_listing_)
        census_.tids.insert(fork->child.tid);
      if (auto* maps = std::get_if<perf::Maps>(&record.what); maps != nullptr && records == &batch.records)
        maps->as_of_ns = time_ns;
      record.time_ns = time_ns;
      round.side_band.push_back(std::move(record));
    }
  }
  meanwhile_.clear();
  job_pids_.clear();
}

}  // namespace memd
