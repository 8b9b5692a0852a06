#include "daemon/sources/live/proc_scan.h"

#include <utility>

#include "daemon/discovery/proc.h"

namespace memd {
namespace {

constexpr size_t kBatchProcesses = 64;
// A few processes can have so many threads or mappings that the others have to wait for the next batch.
constexpr size_t kBatchRecords = 16384;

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

void ProcScan::Start(uint64_t time_ns) {
  pids_left_ = ListIds(proc_);
  census_ = {time_ns, {}};
  StartBatch();
}

void ProcScan::StartBatch() {
  const auto first = pids_left_.end() - static_cast<ptrdiff_t>(std::min(pids_left_.size(), kBatchProcesses));
  batch_pids_ = {first, pids_left_.end()};
  pids_left_.erase(first, pids_left_.end());
  batch_ = std::async(std::launch::async, &ProcScan::Read, this, std::vector(batch_pids_.begin(), batch_pids_.end()));
}

ProcScan::Batch ProcScan::Read(std::vector<uint32_t> pids) {
  std::vector<perf::SideBand> records;
  for (; !pids.empty() && records.size() < kBatchRecords; pids.pop_back()) {
    DescribeProcess(proc_, pids.back(), opener_, records);
    if (std::optional<perf::Cgroup> cgroup = workloads_.Of(pids.back()))
      records.emplace_back().what = *std::move(cgroup);
  }
  if (finder_ != nullptr) HoldBinaries(records);
  return {std::move(records), std::move(pids)};
}

// A process that is about to end would take a deleted binary, or its container's, with it.
void ProcScan::HoldBinaries(const std::vector<perf::SideBand>& records) {
  constexpr size_t kMaxHeld = 256;
  for (const perf::SideBand& record : records) {
    const auto* mmap = std::get_if<perf::Mmap>(&record.what);
    if (mmap == nullptr || !mmap->executable || binaries_held_ == kMaxHeld) continue;
    const std::optional<MappedFile> file = Object::Of(*mmap).file;
    if (!file || finder_->Holds(*file)) continue;
    finder_->Find(*file);
    ++binaries_held_;
  }
}

void ProcScan::Continue(uint64_t time_ns, Round& round) {
  if (!is_running()) return;
  for (const perf::SideBand& record : round.side_band) {
    if (batch_pids_.contains(PidOf(record))) meanwhile_.push_back(record);
  }
  if (batch_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;

  auto [scanned, unread_pids] = batch_.get();
  for (const uint32_t pid : unread_pids) {
    batch_pids_.erase(pid);
    pids_left_.push_back(pid);
  }
  std::erase_if(meanwhile_, [&](const perf::SideBand& record) { return !batch_pids_.contains(PidOf(record)); });
  for (std::vector<perf::SideBand>* records : {&scanned, &meanwhile_}) {
    for (perf::SideBand& record : *records) {
      if (const auto* fork = std::get_if<perf::Fork>(&record.what)) census_.tids.insert(fork->child.tid);
      record.time_ns = time_ns;
      round.side_band.push_back(std::move(record));
    }
  }
  meanwhile_.clear();
  if (pids_left_.empty()) {
    round.census = std::exchange(census_, {});
  } else {
    StartBatch();
  }
}

}  // namespace memd
