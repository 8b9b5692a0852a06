#include "daemon/sources/live/exec_listener.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace memd {
namespace {

constexpr size_t kMaxParents = 4096;  // A parent is needed only within milliseconds of the fork.

}  // namespace

ExecListener::ExecListener(Kernel kernel, const Machine& machine, Finder& finder, Workloads& workloads)
    : kernel_(kernel), machine_(machine), finder_(finder), workloads_(workloads) {
  FollowCpus();
}

void ExecListener::FollowCpus() {
  std::erase_if(listeners_, [](const auto& entry) { return !entry.second->CheckAlive().ok(); });
  for (const uint32_t cpu : machine_.OnlineCpus()) {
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
  std::vector<perf::SideBand> cgroups;
  for (const perf::SideBand& record : records) {
    if (const auto* fork = std::get_if<perf::Fork>(&record.what);
        fork != nullptr && fork->child.pid == fork->child.tid) {
      parents_[fork->child.pid] = fork->parent.pid;
    }
    const auto* comm = std::get_if<perf::Comm>(&record.what);
    if (comm == nullptr || !comm->exec) continue;
    finder_.ReleaseJitMap(comm->task.pid);
    if (std::optional<perf::Cgroup> cgroup = workloads_.Of(comm->task.pid))
      cgroups.push_back({record.time_ns, *std::move(cgroup)});
  }
  absl::flat_hash_set<uint32_t> jit_pids;
  for (const perf::SideBand& record : records) {
    const auto* mmap = std::get_if<perf::Mmap>(&record.what);
    if (mmap == nullptr) continue;
    const Object object = Object::Of(*mmap);
    // If the process has gone, its parent most likely sees the same files.
    const auto parent = parents_.find(mmap->task.pid);
    if (object.file) finder_.Find(*object.file, parent == parents_.end() ? 0 : parent->second);
    if (object.jit && jit_pids.insert(mmap->task.pid).second) finder_.FindJitMap(mmap->task.pid);
  }
  return cgroups;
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
