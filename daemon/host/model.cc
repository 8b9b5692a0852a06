#include "daemon/host/model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "decoders/topology.h"
#include "profile/printable.h"

namespace memd {
namespace {

constexpr size_t kFirstSweep = 4096;
constexpr absl::string_view kKernelName = "[kernel]";

bool IsFile(absl::string_view path) { return absl::StartsWith(path, "/") && !absl::StartsWith(path, "//"); }

Object ObjectOf(const perf::Mmap& mmap) {
  const absl::string_view path = absl::StripSuffix(mmap.path, " (deleted)");
  if (mmap.kernel && absl::StartsWith(path, "[kernel.kallsyms]")) return {std::string(kKernelName), ""};
  if (path.empty() || path == "//anon") return {"[anon]", ""};
  if (!IsFile(path)) return {Printable(path), ""};
  const std::string name = Printable(path.substr(path.rfind('/') + 1));
  // A module's offsets are those of memory, not of its file.
  if (mmap.kernel) return {name, ""};
  return {name, std::string(path), mmap.file, mmap.task.pid, mmap.start, mmap.start + mmap.size};
}

}  // namespace

HostModel::HostModel()
    : kernel_object_(InternName(kKernelName)),
      guest_object_(InternName("[guest]")),
      idle_name_(InternName("swapper")),
      sweep_above_(kFirstSweep) {}

void HostModel::Apply(const perf::SideBand& record) {
  std::visit([&](const auto& what) { On(record.time_ns, what); }, record.what);
}

void HostModel::On(uint64_t time_ns, const perf::Fork& fork) {
  const TaskState* latest = Latest(fork.parent);
  TaskState child = latest != nullptr && fork.inherits ? *latest : TaskState{};
  if (fork.child.tid != fork.child.pid) {
    if (child.process == nullptr || child.process->pid != fork.child.pid) {
      child.process = LatestOrNew({fork.child.pid, fork.child.pid}).process;
    }
  } else {
    const std::shared_ptr<Process> parent = std::exchange(child.process, std::make_shared<Process>(fork.child.pid));
    if (parent != nullptr) {
      child.process->space = parent->space.Inherit();
      if (const ObjectId* workload = parent->workload.latest()) child.process->workload.Set(0, *workload);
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
    state.process = std::make_shared<Process>(comm.task.pid);
  } else if (state.comm == name) {
    return;
  } else if (state.comm == kNoObject) {
    time_ns = 0;  // Its first known name is the best for earlier times too.
  }
  state.comm = name;
  if (comm.task.tid == comm.task.pid) {
    state.process->workload.Forget(forgotten_ns_);
    state.process->workload.Set(comm.exec ? 0 : time_ns, name);
  }
  SetState(comm.task.tid, time_ns, std::move(state));
}

void HostModel::On(uint64_t time_ns, const perf::Mmap& mmap) {
  // Tasks outside the reader's pid namespace all have the id 0.
  if (mmap.size == 0 || mmap.start == kUnknown || (mmap.task.tid == 0 && mmap.task.pid == 0 && !mmap.kernel)) return;
  const bool is_file = IsFile(mmap.path) && !mmap.kernel;
  const Mapping mapping{
      .addresses = {mmap.start, mmap.start + std::min(mmap.size, kUnknown - mmap.start)},
      .object = catalog_.Intern(ObjectOf(mmap)),
      .executable = mmap.executable,
      // For anything but a file the kernel puts the address here, which must not leak out as an offset.
      .offset = is_file ? mmap.file_offset : 0,
      // The kernel reports a stack's growth after the fault that caused it.
      .since_ns = mmap.path == "[stack]" ? 0 : time_ns,
  };
  if (is_file && (mmap.executable || !mmap.file.build_id.empty())) binaries_.insert(mapping.object);
  AddressSpace& space = mmap.kernel ? kernel_space_ : LatestOrNew(mmap.task).process->space;
  space.Forget(forgotten_ns_);
  space.Map(mapping);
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
  if (Latest(leader) == nullptr) SetState(id.pid, 0, {std::make_shared<Process>(id.pid)});
  TaskState state{Latest(leader)->process};
  SetState(id.tid, 0, state);
  return state;
}

void HostModel::SetState(uint32_t tid, uint64_t time_ns, TaskState state) {
  Task& task = tasks_[tid];
  if (task.states.latest() != nullptr && time_ns > task.states.latest_change_ns()) stale_.emplace_back(time_ns, tid);
  task.states.Set(time_ns, std::move(state));
  task.exit_ns = kUnknown;
}

ObjectId HostModel::InternName(absl::string_view name) { return catalog_.Intern({Printable(name), ""}); }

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
    if (task->second.exit_ns < before_ns) tasks_.erase(task);
  }
  for (Timeline<perf::TaskId>& running : running_) running.Forget(before_ns);
}

void HostModel::Clear() {
  tasks_.clear();
  stale_.clear();
  running_.clear();
  kernel_space_ = {};
  forgotten_ns_ = 0;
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
  view.space = &state->process->space;
  const ObjectId* workload = state->process->workload.At(time_ns, view.valid);
  view.workload = workload == nullptr ? view.comm : *workload;
  return view;
}

perf::TaskId HostModel::FindRunning(uint64_t cpu, uint64_t time_ns, Interval& valid) const {
  const perf::TaskId* task = cpu < running_.size() ? running_[cpu].At(time_ns, valid) : nullptr;
  return task == nullptr ? perf::TaskId{} : *task;
}

void HostModel::Sweep() {
  std::vector<bool> in_use(catalog_.id_limit());
  const auto mark = [&](ObjectId id) {
    if (id != kNoObject) in_use[id] = true;
  };
  for (const ObjectId id : {kernel_object_, guest_object_, idle_name_}) mark(id);
  kernel_space_.ForEachObject(mark);
  absl::flat_hash_set<const Process*> seen;
  for (const auto& [tid, task] : tasks_) {
    task.states.ForEach([&](const TaskState& state) {
      mark(state.comm);
      if (!seen.insert(state.process.get()).second) return;
      state.process->workload.ForEach(mark);
      state.process->space.ForEachObject(mark);
    });
  }
  catalog_.Sweep(in_use);
  absl::erase_if(binaries_, [&](ObjectId id) { return id == kNoObject || !in_use[id]; });
  sweep_above_ = std::max(kFirstSweep, 2 * catalog_.size());
}

}  // namespace memd
