#include "daemon/host/model.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "decoders/topology.h"

namespace memd {
namespace {

constexpr size_t kFirstSweep = 4096;
// About 800 mappings. Few programs have more.
constexpr size_t kUsualSpaceBytes = size_t{64} << 10;
// Reading a process's maps takes its lock for a moment, so the interval doubles from a second up to this while nothing
// suggests a change.
constexpr uint32_t kLongestCheckIntervalSeconds = 64;
// Rounds come about once a second, and one that is a little early must not count as too soon.
constexpr uint64_t kAlmostSecondNs = 900'000'000;

template <typename T>
void Inherit(const Timeline<T>& parent, Timeline<T>& child) {
  if (const T* latest = parent.latest()) child.Set(0, *latest);
}

}  // namespace

HostModel::HostModel(size_t max_mapping_bytes)
    : kernel_object_(catalog_.Intern({.name = std::string(Object::kKernelName), .memory_kind = "kernel"})),
      guest_object_(InternName("[guest]")),
      idle_name_(InternName("swapper")),
      mapper_(catalog_),
      sweep_above_(kFirstSweep),
      max_mapping_bytes_(max_mapping_bytes) {}

void HostModel::Apply(const perf::SideBand& record) {
  std::visit([&](const auto& what) { On(record.time_ns, what); }, record.what);
  if (record.time_ns != kUnknown) newest_ns_ = std::max(newest_ns_, record.time_ns);
  if (mapper_.added_bytes() > max_mapping_bytes_ / 8) TrimMappings();
}

void HostModel::On(uint64_t time_ns, const perf::Fork& fork) {
  // /proc is read again after lost records, and tells of tasks that are known already.
  if (!fork.inherits && Latest(fork.child) != nullptr && tasks_.at(fork.child.tid).exit_ns == kUnknown) return;
  const TaskState* latest = Latest(fork.parent);
  TaskState child = latest != nullptr && fork.inherits ? *latest : TaskState{};
  if (fork.child.tid != fork.child.pid) {
    if (child.process == nullptr || child.process->pid != fork.child.pid) {
      child.process = LatestOrNew({fork.child.pid, fork.child.pid}).process;
    }
  } else {
    const std::shared_ptr<Process> parent =
        std::exchange(child.process, NewProcess(fork.child.pid, fork.inherits ? time_ns : 0));
    if (parent != nullptr) {
      mapper_.Fork(parent->memory, fork.child.pid, child.process->memory);
      Inherit(parent->command, child.process->command);
      Inherit(parent->placement, child.process->placement);
    }
  }
  SetState(fork.child.tid, time_ns, std::move(child));
}

// The task is still sampled while the kernel tears it down, so it keeps its state until it is forgotten.
void HostModel::On(uint64_t time_ns, const perf::Exit& exit) {
  const auto task = tasks_.find(exit.task.tid);
  if (task == tasks_.end()) return;
  task->second.exit_ns = time_ns;
  stale_.emplace_back(time_ns, exit.task.tid);
}

void HostModel::On(uint64_t time_ns, const perf::Comm& comm) {
  TaskState state = LatestOrNew(comm.task);
  const ObjectId name = InternName(comm.name);
  if (comm.exec) {
    const std::shared_ptr<Process> before = std::exchange(state.process, NewProcess(comm.task.pid, time_ns));
    Inherit(before->placement, state.process->placement);
    state.process->memory.awaits_heap = true;
  } else if (state.comm == name) {
    return;
  } else if (state.comm == kNoObject) {
    time_ns = 0;  // Its first known name is the best for earlier times too.
  }
  state.comm = name;
  if (comm.task.tid == comm.task.pid) {
    state.process->command.Forget(forgotten_ns_);
    state.process->command.Set(comm.exec ? 0 : time_ns, name);
  }
  SetState(comm.task.tid, time_ns, std::move(state));
}

void HostModel::On(uint64_t time_ns, const perf::Mmap& mmap) {
  // Tasks outside the reader's pid namespace all have the id 0.
  if (mmap.size == 0 || mmap.start == kUnknown || (mmap.task.tid == 0 && mmap.task.pid == 0 && !mmap.kernel)) return;
  if (mmap.kernel) {
    kernel_space_.Forget(forgotten_ns_);
    return mapper_.MapKernel(time_ns, mmap, kernel_space_);
  }
  const TaskState* state = Latest(mmap.task);
  ProcessMemory& memory = (state != nullptr ? state->process.get() : LatestOrNew(mmap.task).process.get())->memory;
  memory.space.Forget(forgotten_ns_);
  mapper_.Map(time_ns, mmap, memory);
}

void HostModel::On(uint64_t /*time_ns*/, const perf::Maps& maps) {
  // Maps from /proc come late. They must neither bring a forgotten process back nor describe a program that an exec has
  // replaced.
  const TaskState* known = Latest(maps.task);
  if (known == nullptr ? maps.as_of_ns < forgotten_ns_ : known->process->since_ns > maps.as_of_ns) return;
  const bool has_later_name = known != nullptr && tasks_.at(maps.task.tid).states.latest_change_ns() > maps.as_of_ns;
  if (!maps.comm.empty() && !has_later_name) On(maps.as_of_ns, perf::Comm{maps.task, maps.comm});
  const TaskState state = LatestOrNew(maps.task);
  mapper_.Reconcile(maps, state.comm, state.process->memory);
}

void HostModel::On(uint64_t /*time_ns*/, const perf::StampedFile& stamped) { mapper_.NoteStamp(newest_ns_, stamped); }

void HostModel::On(uint64_t time_ns, const perf::SkippedMmaps& skipped) {
  if (const TaskState* state = Latest(skipped.task)) mapper_.Skip(time_ns, skipped, state->process->memory);
}

// The lost records may have been mmaps of any process.
void HostModel::On(uint64_t /*time_ns*/, const perf::Loss& /*loss*/) {
  ForEachProcess([&](Process& process) { mapper_.SetComplete(false, process.memory); });
}

std::vector<uint32_t> HostModel::NoteSampled(std::vector<uint32_t>& pids, uint64_t time_ns) {
  std::erase_if(pids, [&](uint32_t pid) { return Latest({pid, pid}) != nullptr && LivingProcess(pid) == nullptr; });
  std::vector<uint32_t> due;
  for (const uint32_t pid : pids) {
    if (Process* const process = LivingProcess(pid)) {
      process->active_ns = time_ns;
      ProcessMemory& memory = process->memory;
      uint32_t& interval = process->check_interval_seconds;
      // A kernel thread has no mappings to be had, so a process that stays empty is asked less and less often too.
      if (memory.space.TakeGapAccess() || memory.has_new_file || (!memory.is_complete && !memory.space.empty()))
        interval = std::min(interval, 1U);
      if (time_ns - process->checked_ns < interval * kAlmostSecondNs) continue;
      process->checked_ns = time_ns;
      interval = std::clamp(2 * interval, 1U, kLongestCheckIntervalSeconds);
    }
    due.push_back(pid);
  }
  return due;
}

std::vector<std::pair<HostModel::Process*, size_t>> HostModel::MeasureMappings() {
  std::vector<std::pair<Process*, size_t>> measured;
  ForEachProcess([&](Process& process) { measured.emplace_back(&process, 0); });
  std::ranges::sort(measured, std::greater(),
                    [](const auto& each) { return std::pair(each.first->active_ns, each.first->space_id); });
  absl::flat_hash_set<const void*> seen;
  std::vector<bool> is_counted(catalog_.id_limit());
  for (auto& each : measured) {
    AddressSpace& space = each.first->memory.space;
    space.Forget(forgotten_ns_);
    space.ForEachObject(seen, [&](ObjectId id) {
      each.second += AddressSpace::kMappingBytes;
      if (id == kNoObject || is_counted[id]) return;
      is_counted[id] = true;
      each.second += Mapper::BytesOf(catalog_[id]);
    });
  }
  return measured;
}

size_t HostModel::TaskBytes(size_t processes) const {
  constexpr size_t kAllocationBytes = 32;  // The counts of a shared_ptr, and malloc's header.
  return tasks_.capacity() * sizeof(decltype(tasks_)::value_type) + processes * (sizeof(Process) + kAllocationBytes);
}

size_t HostModel::CountBytes() {
  const std::vector<std::pair<Process*, size_t>> measured = MeasureMappings();
  size_t total = TaskBytes(measured.size());
  for (const auto& [process, bytes] : measured) total += bytes;
  return total;
}

// It runs whenever an eighth of the limit has been added, and leaves a quarter free, since ids and tasks go later.
void HostModel::TrimMappings() {
  std::vector<std::pair<Process*, size_t>> measured = MeasureMappings();
  const size_t quarter = max_mapping_bytes_ / 4;
  const size_t allowed = 3 * quarter - std::min(TaskBytes(measured.size()), 2 * quarter);

  // The kernel does not report munmap, so any user can leave mappings here that cost the kernel nothing.
  std::priority_queue<std::pair<size_t, size_t>> large;  // Bytes, and the index in `measured`.
  size_t large_bytes = 0;
  for (size_t i = 0; i < measured.size(); ++i) {
    if (measured[i].second <= kUsualSpaceBytes) continue;
    large.emplace(measured[i].second, i);
    large_bytes += measured[i].second;
  }
  while (large_bytes > quarter && large.top().first > kUsualSpaceBytes) {
    const size_t index = large.top().second;
    large.pop();
    auto& [process, bytes] = measured[index];
    process->memory.space.Halve();
    large_bytes -= bytes / 2;
    large.emplace(bytes -= bytes / 2, index);
  }

  size_t kept = 0;
  for (const auto& [process, bytes] : measured) {
    kept += bytes;
    if (kept <= allowed) continue;
    process->memory.space.Reset({});
    process->memory.jit_starts = nullptr;
    process->check_interval_seconds = 0;
    mapper_.SetComplete(false, process->memory);
  }
  mapper_.ResetAddedBytes();
  sweep_above_ = 0;
}

void HostModel::ForEachProcess(absl::FunctionRef<void(Process&)> visit) {
  absl::flat_hash_set<const Process*> seen;  // Those that several states have, and so may come up again.
  for (const auto& [tid, task] : tasks_) {
    task.states.ForEach([&](const TaskState& state) {
      if (state.process.use_count() == 1 || seen.insert(state.process.get()).second) visit(*state.process);
    });
  }
}

void HostModel::On(uint64_t time_ns, const perf::KernelSymbol& symbol) {
  if (symbol.size == 0 || symbol.start == kUnknown) return;
  kernel_space_.Forget(forgotten_ns_);
  kernel_space_.Map(
      {Interval::OfSize(symbol.start, symbol.size), catalog_.Intern(Object::Of(symbol)), true, 0, time_ns});
}

void HostModel::On(uint64_t time_ns, const perf::Cgroup& cgroup) {
  const Placement placement{catalog_.Intern(Object::Of(cgroup)),
                            cgroup.workload.empty() ? kNoObject : InternName(cgroup.workload)};
  if (cgroup.id != 0) cgroups_[cgroup.id] = placement;
  const TaskState* state = Latest(cgroup.task);
  if (state == nullptr) return;
  Timeline<Placement>& timeline = state->process->placement;
  if (timeline.latest() != nullptr && *timeline.latest() == placement) return;
  timeline.Forget(forgotten_ns_);
  timeline.Set(timeline.latest() == nullptr ? 0 : time_ns, placement);
}

void HostModel::Switch(uint64_t time_ns, const perf::Switch& change) {
  if (change.cpu >= kMaxCpus) return;
  if (change.cpu >= running_.size()) running_.resize(change.cpu + 1);
  Timeline<perf::TaskId>& running = running_[change.cpu];
  if (running.latest() == nullptr || *running.latest() != change.next) running.Set(time_ns, change.next);
}

const HostModel::TaskState* HostModel::Latest(perf::TaskId id) const {
  const auto task = tasks_.find(id.tid);
  if (task == tasks_.end()) return nullptr;
  const TaskState* state = task->second.states.latest();
  return state->process->pid == id.pid ? state : nullptr;
}

HostModel::TaskState HostModel::LatestOrNew(perf::TaskId id) {
  if (const TaskState* state = Latest(id)) return *state;
  const perf::TaskId leader{id.pid, id.pid};
  if (Latest(leader) == nullptr) SetState(id.pid, 0, {NewProcess(id.pid, 0)});
  TaskState state{Latest(leader)->process};
  SetState(id.tid, 0, state);
  return state;
}

void HostModel::SetState(uint32_t tid, uint64_t time_ns, TaskState state) {
  Task& task = tasks_[tid];
  if (task.states.latest() != nullptr && time_ns > task.states.latest_change_ns()) stale_.emplace_back(time_ns, tid);
  if (const TaskState* before = task.states.latest(); before != nullptr && before->process->pid != tid)
    --before->process->threads;
  if (state.process->pid != tid) ++state.process->threads;
  task.states.Set(time_ns, std::move(state));
  task.exit_ns = kUnknown;
}

HostModel::Process* HostModel::LivingProcess(uint32_t pid) const {
  const TaskState* state = Latest({pid, pid});
  return state != nullptr && (tasks_.at(pid).exit_ns == kUnknown || state->process->threads > 0) ? state->process.get()
                                                                                                 : nullptr;
}

// A process is known by its first thread, so that stays until the others have gone too.
void HostModel::EraseTask(uint32_t tid) {
  const std::shared_ptr<Process> process = tasks_.at(tid).states.latest()->process;
  if (process->pid != tid) {
    tasks_.erase(tid);
    --process->threads;
  }
  const auto first = tasks_.find(process->pid);
  if (process->threads == 0 && first != tasks_.end() && first->second.exit_ns < forgotten_ns_ &&
      first->second.states.latest()->process == process) {
    tasks_.erase(first);
  }
}

ObjectId HostModel::InternName(absl::string_view name) { return catalog_.Intern(Object::Named(name)); }

void HostModel::KeepOnly(const absl::flat_hash_set<uint32_t>& alive, uint64_t time_ns) {
  for (const auto& [tid, task] : tasks_) {
    const bool missed_exit =
        task.exit_ns == kUnknown && task.states.latest_change_ns() < time_ns && !alive.contains(tid);
    if (missed_exit) On(time_ns, perf::Exit{{.tid = tid}});
  }
}

void HostModel::Forget(uint64_t before_ns) {
  if (before_ns <= forgotten_ns_) return;
  forgotten_ns_ = before_ns;
  for (; !stale_.empty() && stale_.front().first < before_ns; stale_.pop_front()) {
    const auto task = tasks_.find(stale_.front().second);
    if (task == tasks_.end()) continue;
    task->second.states.Forget(before_ns);
    if (task->second.exit_ns < before_ns) EraseTask(task->first);
  }
  mapper_.Forget(before_ns);
  for (Timeline<perf::TaskId>& running : running_) running.Forget(before_ns);
}

void HostModel::Clear() {
  ++epoch_;
  tasks_.clear();
  stale_.clear();
  running_.clear();
  kernel_space_ = {};
  processes_ = 0;
  forgotten_ns_ = 0;
  newest_ns_ = 0;
}

HostModel::TaskView HostModel::FindTask(uint64_t pid, uint64_t tid, uint64_t time_ns) const {
  if (tid == 0) return {.valid = {}, .pid = 0, .comm = idle_name_, .workload = idle_name_};
  TaskView view{.valid = {}, .pid = pid};
  const auto state_of = [&](uint64_t id) -> const TaskState* {
    const auto task = id >= perf::kNoTask ? tasks_.end() : tasks_.find(id);
    const TaskState* state = task == tasks_.end() ? nullptr : task->second.states.At(time_ns, view.valid);
    return state != nullptr && (pid == kUnknown || state->process->pid == pid) ? state : nullptr;
  };
  const TaskState* state = state_of(tid);
  if (state != nullptr) {
    view.comm = state->comm;
  } else if (state = state_of(pid); state == nullptr) {
    return view;
  }
  view.pid = state->process->pid;
  view.space = &state->process->memory.space;
  view.space_id = state->process->space_id;
  const ObjectId* command = state->process->command.At(time_ns, view.valid);
  view.workload = command == nullptr ? view.comm : *command;
  if (const Placement* placement = state->process->placement.At(time_ns, view.valid)) {
    view.cgroup = placement->cgroup;
    if (placement->workload != kNoObject) view.workload = placement->workload;
  }
  return view;
}

perf::TaskId HostModel::FindRunning(uint64_t cpu, uint64_t time_ns, Interval& valid) const {
  const perf::TaskId* task = cpu < running_.size() ? running_[cpu].At(time_ns, valid) : nullptr;
  return task == nullptr ? perf::TaskId{} : *task;
}

void HostModel::Sweep() {
  ++epoch_;
  std::vector<bool> in_use(catalog_.id_limit());
  const auto mark = [&](ObjectId id) {
    if (id != kNoObject) in_use[id] = true;
  };
  for (const ObjectId id : {kernel_object_, guest_object_, idle_name_, mapper_.anonymous()}) mark(id);
  const auto mark_both = [&](const Placement& placement) {
    mark(placement.cgroup);
    mark(placement.workload);
  };
  for (const auto& [id, placement] : cgroups_) mark_both(placement);
  absl::flat_hash_set<const void*> seen;
  kernel_space_.ForEachObject(seen, mark);
  for (const auto& [tid, task] : tasks_) task.states.ForEach([&](const TaskState& state) { mark(state.comm); });
  ForEachProcess([&](const Process& process) {
    process.command.ForEach(mark);
    process.placement.ForEach(mark_both);
    mark(process.memory.program);
    process.memory.space.ForEachObject(seen, mark);
  });
  catalog_.Sweep(in_use);
  mapper_.Sweep(in_use);
  sweep_above_ = std::max(kFirstSweep, 2 * catalog_.size());
}

}  // namespace memd
