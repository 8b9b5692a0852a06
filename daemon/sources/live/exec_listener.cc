#include "daemon/sources/live/exec_listener.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace memd {
namespace {

constexpr size_t kMaxParents = 4096;  // A parent is needed only within milliseconds of the fork.

}  // namespace

void ExecListener::FollowCpus(std::span<const uint32_t> cpus) {
  std::erase_if(listeners_, [&](const auto& entry) {
    // After recent records, one CheckAlive() can miss an event that has just died. The second one sees it.
    return std::ranges::count(cpus, entry.first) == 0 || !entry.second->CheckAlive().ok() ||
           !entry.second->CheckAlive().ok();
  });
  for (const uint32_t cpu : cpus) {
    std::vector<std::string> losses;
    if (listeners_.contains(cpu) || (!event_.fallbacks.empty() && !Negotiate(kernel_.opener, cpu, event_, losses).ok()))
      continue;
    absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Open(kernel_, event_, cpu, EventRing::kLeastBytes);
    if (listener.ok()) listeners_[cpu] = *std::move(listener);
  }
}

std::vector<perf::SideBand> ExecListener::Drain() {
  std::vector<perf::SideBand> records;
  for (const auto& [cpu, listener] : listeners_) {
    listener->Drain([&](perf::SideBand record) { records.push_back(std::move(record)); });
  }
  if (parents_.size() > kMaxParents) parents_.clear();
  // Cgroups come first, since they are quick to read and vanish with their process.
  std::vector<perf::SideBand> findings;
  absl::flat_hash_set<uint32_t> ended;
  for (const perf::SideBand& record : records) {
    if (const auto* exit = std::get_if<perf::Exit>(&record.what)) ended.insert(exit->task.tid);
  }
  for (const perf::SideBand& record : records) {
    if (const auto* fork = std::get_if<perf::Fork>(&record.what);
        fork != nullptr && fork->child.pid == fork->child.tid) {
      parents_[fork->child.pid] = fork->parent.pid;
    }
    const auto* comm = std::get_if<perf::Comm>(&record.what);
    if (comm == nullptr || !comm->exec) continue;
    finder_.ReleaseJitMap(comm->task.pid);
    if (ended.contains(comm->task.pid)) continue;
    if (std::optional<perf::Cgroup> cgroup = workloads_.Of(comm->task.pid))
      findings.push_back({record.time_ns, *std::move(cgroup)});
  }
  absl::flat_hash_set<uint32_t> jit_pids;
  for (const perf::SideBand& record : records) {
    const auto* mmap = std::get_if<perf::Mmap>(&record.what);
    if (mmap == nullptr) continue;
    const Object object = Object::Of(*mmap);
    // If the process has gone, its parent most likely sees the same files.
    const auto parent = parents_.find(mmap->task.pid);
    const std::shared_ptr<const BinaryFiles> files =
        object.file ? finder_.Find(*object.file, parent == parents_.end() ? 0 : parent->second) : nullptr;
    if (files != nullptr) {
      perf::StampedFile stamped{mmap->task, mmap->file};
      stamped.file.stamp = files->stamp;
      findings.push_back({0, std::move(stamped)});
    }
    if (object.jit && jit_pids.insert(mmap->task.pid).second) finder_.FindJitMap(mmap->task.pid);
  }
  return findings;
}

std::vector<int> ExecListener::fds() const {
  std::vector<int> fds;
  fds.reserve(listeners_.size());
  for (const auto& [cpu, listener] : listeners_) fds.push_back(listener->fd());
  return fds;
}

void ExecListener::CloseFailed(std::span<const int> fds) {
  std::erase_if(listeners_, [&](const auto& entry) { return std::ranges::count(fds, entry.second->fd()) > 0; });
}

}  // namespace memd
