#include "daemon/host/model.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "decoders/topology.h"

namespace memd {
namespace {

constexpr size_t kFirstSweep = 4096;
// A loader maps a binary's .bss right after its data.
constexpr uint64_t kLoadingNs = 1'000'000'000;

constexpr size_t kMappingBytes = 80;
// The kernel spends as much on a process, so whatever limits their number limits this.
constexpr size_t kUsualSpaceBytes = size_t{64} << 10;

size_t BytesOf(const Object& object) {
  return 2 * sizeof(Object) + 2 * (object.name.size() + (object.file ? object.file->path.size() : 0));
}

template <typename T>
void Inherit(const Timeline<T>& parent, Timeline<T>& child) {
  if (const T* latest = parent.latest()) child.Set(0, *latest);
}

Interval Span(uint64_t start, uint64_t size) { return {start, start + std::min(size, kUnknown - start)}; }

}  // namespace

HostModel::HostModel(size_t max_mapping_bytes)
    : kernel_object_(catalog_.Intern({.name = std::string(Object::kKernelName), .memory_kind = "kernel"})),
      guest_object_(InternName("[guest]")),
      idle_name_(InternName("swapper")),
      sweep_above_(kFirstSweep),
      max_mapping_bytes_(max_mapping_bytes) {}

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
    const std::shared_ptr<Process> parent = std::exchange(child.process, NewProcess(fork.child.pid));
    if (parent != nullptr) {
      child.process->space = parent->space.Inherit();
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
    const std::shared_ptr<Process> before = std::exchange(state.process, NewProcess(comm.task.pid));
    Inherit(before->placement, state.process->placement);
    state.process->awaits_heap = true;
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
  // What is read from /proc comes late, and must not bring a forgotten process back.
  if (time_ns == 0 && forgotten_ns_ > 0 && !mmap.kernel && Latest(mmap.task) == nullptr) return;
  const bool is_file = IsFilePath(mmap.path) && !mmap.kernel;
  Mapping mapping{
      .addresses = Span(mmap.start, mmap.size),
      .executable = mmap.executable,
      // For anything but a file the kernel puts the address here, which must not leak out as an offset.
      .offset = is_file ? mmap.file_offset : 0,
      // The kernel reports a stack's growth after the fault that caused it.
      .since_ns = mmap.path == "[stack]" ? 0 : time_ns,
      .shared = mmap.shared && is_file,
  };
  Process* const process = mmap.kernel ? nullptr : LatestOrNew(mmap.task).process.get();
  AddressSpace& space = process == nullptr ? kernel_space_ : process->space;
  Object object = Object::Of(mmap);
  const bool is_plain = !is_file && !mmap.executable && (object.memory_kind == "anon" || object.memory_kind == "heap");
  if (is_plain && process != nullptr && process->BeginsHeap(mapping.addresses))
    object = {.name = "[heap]", .memory_kind = "heap"};
  const bool is_heap = object.memory_kind == "heap";
  if (is_plain) ExtendBinary(space, time_ns, object, mapping);
  const bool is_binary = object.kernel || (object.file && (is_plain || mmap.executable || !mmap.file.build_id.empty()));
  const size_t known = catalog_.size();
  mapping.object = catalog_.Intern(std::move(object));
  if (catalog_.size() > known) mapped_bytes_ += BytesOf(catalog_[mapping.object]);
  if (is_binary) binaries_.insert(mapping.object);
  if (process != nullptr) process->NoteMapping(mapping, is_file, is_heap);
  space.Forget(forgotten_ns_);
  mapped_bytes_ += kMappingBytes * space.Map(mapping);
  if (mapped_bytes_ > max_mapping_bytes_ / 2) TrimMappings();
}

// The kernel does not report munmap, so any user can leave mappings here that cost the kernel nothing, and have them
// copied by forking.
void HostModel::TrimMappings() {
  absl::flat_hash_set<const void*> seen;
  std::vector<bool> is_counted(catalog_.id_limit());
  std::priority_queue<std::pair<size_t, AddressSpace*>> large;
  size_t total = 0;
  ForEachProcess([&](Process& process) {
    process.space.Forget(forgotten_ns_);
    size_t bytes = 0;
    process.space.ForEachObject(seen, [&](ObjectId id) {
      bytes += kMappingBytes;
      if (id == kNoObject || is_counted[id]) return;
      is_counted[id] = true;
      bytes += BytesOf(catalog_[id]);
    });
    if (bytes <= kUsualSpaceBytes) return;
    large.emplace(bytes, &process.space);
    total += bytes;
  });
  while (total > max_mapping_bytes_ / 2 && large.top().first > kUsualSpaceBytes) {
    const auto [bytes, space] = large.top();
    large.pop();
    space->Halve();
    large.emplace(bytes - bytes / 2, space);
    total -= bytes / 2;
  }
  mapped_bytes_ = 0;
  sweep_above_ = 0;
}

void HostModel::ForEachProcess(absl::FunctionRef<void(Process&)> visit) {
  absl::flat_hash_set<const Process*> seen;
  for (const auto& [tid, task] : tasks_) {
    task.states.ForEach([&](const TaskState& state) {
      if (seen.insert(state.process.get()).second) visit(*state.process);
    });
  }
}

// The kernel calls the heap by its name only from its second growth on. The first is small, and lies a random way above
// the program, far from where other memory is mapped.
bool HostModel::Process::BeginsHeap(Interval addresses) const {
  constexpr uint64_t kMaxDistance = Bit(30) + Bit(20), kMaxBytes = 512 << 10;
  return awaits_heap && program != kNoObject && addresses.begin > program_end &&
         addresses.begin - program_end <= kMaxDistance && addresses.end - addresses.begin <= kMaxBytes;
}

void HostModel::Process::NoteMapping(const Mapping& mapping, bool is_file, bool is_heap) {
  if (!awaits_heap) return;
  if (is_file && program == kNoObject) program = mapping.object;
  const bool is_bss = !is_file && mapping.addresses.begin <= program_end;
  if (mapping.object == program || is_bss) program_end = std::max(program_end, mapping.addresses.end);
  // A program that lies among its libraries has its heap elsewhere.
  awaits_heap = !is_heap && !(is_file && mapping.object != program && mapping.addresses.begin < program_end + Bit(31));
}

// Only the binary's symbols can tell where its .bss ends and other memory begins, so the mapping keeps its own name.
void HostModel::ExtendBinary(const AddressSpace& space, uint64_t time_ns, Object& object, Mapping& mapping) const {
  const uint64_t start = mapping.addresses.begin;
  const Mapping below = space.Find(start - 1, kUnknown).mapping;
  if (below.object == kNoObject || !IsBinary(below.object)) return;
  const uint64_t offset = below.offset + (start - below.addresses.begin);
  // The kernel reports it again whenever a neighbour is merged into it.
  const Mapping before = space.Find(start, kUnknown).mapping;
  const bool was_so = before.object != kNoObject && IsBinary(before.object) && before.offset == offset;
  if (!was_so && time_ns - below.since_ns > kLoadingNs) return;
  object.file = catalog_[below.object].file;
  mapping.offset = offset;
}

void HostModel::On(uint64_t time_ns, const perf::KernelSymbol& symbol) {
  if (symbol.size == 0 || symbol.start == kUnknown) return;
  kernel_space_.Forget(forgotten_ns_);
  kernel_space_.Map({Span(symbol.start, symbol.size), catalog_.Intern(Object::Of(symbol)), true, 0, time_ns});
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
  if (Latest(leader) == nullptr) SetState(id.pid, 0, {NewProcess(id.pid)});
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
    if (task->second.exit_ns < before_ns) tasks_.erase(task);
  }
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
  for (const ObjectId id : {kernel_object_, guest_object_, idle_name_}) mark(id);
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
    process.space.ForEachObject(seen, mark);
  });
  catalog_.Sweep(in_use);
  absl::erase_if(binaries_, [&](ObjectId id) { return id == kNoObject || !in_use[id]; });
  sweep_above_ = std::max(kFirstSweep, 2 * catalog_.size());
}

}  // namespace memd
