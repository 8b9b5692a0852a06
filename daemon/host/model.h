// The tasks of a host and their mappings, as they were at any recent time.

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "daemon/host/address_space.h"
#include "daemon/host/catalog.h"
#include "daemon/host/mapper.h"
#include "daemon/host/timeline.h"
#include "decoders/perf/side_band.h"

namespace memd {

// One thread changes it, between rounds. During a round nobody does, so any number read it without a lock.
class HostModel {
 public:
  struct Placement {
    ObjectId cgroup = kNoObject;
    ObjectId workload = kNoObject;  // If the cgroup names one.

    bool operator==(const Placement&) const = default;
  };
  struct TaskView {
    Interval valid;
    uint64_t pid = kUnknown;
    ObjectId comm = kNoObject;
    ObjectId workload = kNoObject;
    ObjectId cgroup = kNoObject;
    const AddressSpace* space = nullptr;
    uint64_t space_id = 0;  // From 1, and never used again.
  };

  static constexpr size_t kDefaultMappingBytes = size_t{512} << 20;

  // Tasks and their mappings take about `max_mapping_bytes`. Processes with far more mappings than is usual give way
  // first. Then those that have been quiet for longest lose all theirs, until they are sampled and /proc is read again.
  explicit HostModel(size_t max_mapping_bytes = kDefaultMappingBytes);

  // Records come in time order, whichever CPU reported them. Switches need be in order only for their CPU.
  void Apply(const perf::SideBand& record);
  void Switch(uint64_t time_ns, const perf::Switch& change);

  // Takes note of processes that were sampled just before `time_ns`, and removes those that have ended. Returns the
  // ones whose mappings are due to be compared with /proc.
  std::vector<uint32_t> NoteSampled(std::vector<uint32_t>& pids, uint64_t time_ns);

  // Treats each task that is older than `time_ns` and not among `alive` as having exited then.
  void KeepOnly(const absl::flat_hash_set<uint32_t>& alive, uint64_t time_ns);

  // Nobody will ask about earlier times again.
  void Forget(uint64_t before_ns);
  // Forgets every task, for a recording that starts over.
  void Clear();

  // `pid` may be kUnknown.
  TaskView FindTask(uint64_t pid, uint64_t tid, uint64_t time_ns) const;
  void PrefetchTask(uint64_t tid) const { tasks_.prefetch(static_cast<uint32_t>(tid)); }
  // Narrows `valid` to the times that have the same answer.
  perf::TaskId FindRunning(uint64_t cpu, uint64_t time_ns, Interval& valid) const;

  // By the ids that a recording's samples may have.
  const absl::flat_hash_map<uint64_t, Placement>& cgroups() const { return cgroups_; }
  const Object& object(ObjectId id) const { return catalog_[id]; }
  const AddressSpace& kernel_space() const { return kernel_space_; }
  ObjectId kernel_object() const { return kernel_object_; }
  ObjectId guest_object() const { return guest_object_; }
  // Whether offsets within the object can have names. In other objects they would only multiply rows.
  bool IsBinary(ObjectId object) const { return mapper_.IsBinary(object); }

  Catalog::Snapshot SnapshotCatalog() { return catalog_.TakeSnapshot(); }
  // Frees the ids that no task uses. Tables that hold ids must have been handed on, with a snapshot, before.
  bool WantsSweep() const { return catalog_.size() > sweep_above_; }
  void Sweep();

  // Rises whenever ids are freed, or all is forgotten.
  uint64_t epoch() const { return epoch_; }

  size_t max_mapping_bytes() const { return max_mapping_bytes_; }
  size_t task_count() const { return tasks_.size(); }
  // About what tasks and mappings take. It visits them all.
  size_t CountBytes();

 private:
  // One program run by one pid: exec starts another.
  struct Process {
    Process(uint32_t id, uint64_t serial, uint64_t time_ns)
        : pid(id), space_id(serial), since_ns(time_ns), active_ns(time_ns) {}

    const uint32_t pid;
    uint32_t check_interval_seconds = 0;  // Between the last comparison with /proc and the next.
    const uint64_t space_id;
    const uint64_t since_ns;
    uint64_t active_ns;  // When it was last sampled, or began.
    uint64_t checked_ns = 0;
    Timeline<ObjectId> command;
    Timeline<Placement> placement;
    ProcessMemory memory;
    uint32_t threads = 0;  // Those beside the first that have not been forgotten.
  };
  struct TaskState {
    std::shared_ptr<Process> process;
    ObjectId comm = kNoObject;
  };
  struct Task {
    Timeline<TaskState> states;
    uint64_t exit_ns = kUnknown;
  };

  void On(uint64_t time_ns, const perf::Fork& fork);
  void On(uint64_t time_ns, const perf::Exit& exit);
  void On(uint64_t time_ns, const perf::Comm& comm);
  void On(uint64_t time_ns, const perf::Mmap& mmap);
  void On(uint64_t time_ns, const perf::KernelSymbol& symbol);
  void On(uint64_t time_ns, const perf::Cgroup& cgroup);
  void On(uint64_t time_ns, const perf::Maps& maps);
  void On(uint64_t time_ns, const perf::StampedFile& stamped);
  void On(uint64_t time_ns, const perf::SkippedMmaps& skipped);
  void On(uint64_t time_ns, const perf::Loss& loss);
  void On(uint64_t /*time_ns*/, const auto& /*irrelevant*/) {}

  std::shared_ptr<Process> NewProcess(uint32_t pid, uint64_t time_ns) {
    return std::make_shared<Process>(pid, ++processes_, time_ns);
  }
  // Null unless a thread of it is running.
  Process* LivingProcess(uint32_t pid) const;
  void EraseTask(uint32_t tid);
  const TaskState* Latest(perf::TaskId id) const;
  // Makes up a task that began unseen, as having always been there.
  TaskState LatestOrNew(perf::TaskId id);
  void SetState(uint32_t tid, uint64_t time_ns, TaskState state);
  ObjectId InternName(absl::string_view name);
  void ForEachProcess(absl::FunctionRef<void(Process&)> visit);
  // Each process, with what its mappings take. What several share counts for the one that was active last.
  std::vector<std::pair<Process*, size_t>> MeasureMappings();
  size_t TaskBytes(size_t processes) const;
  void TrimMappings();

  Catalog catalog_;
  const ObjectId kernel_object_;
  const ObjectId guest_object_;
  const ObjectId idle_name_;
  Mapper mapper_;
  size_t sweep_above_;
  const size_t max_mapping_bytes_;

  absl::flat_hash_map<uint32_t, Task> tasks_;        // By tid.
  std::deque<std::pair<uint64_t, uint32_t>> stale_;  // When a task got something to forget, and its tid.
  std::vector<Timeline<perf::TaskId>> running_;      // By CPU.
  absl::flat_hash_map<uint64_t, Placement> cgroups_;
  AddressSpace kernel_space_;
  uint64_t processes_ = 0;
  uint64_t epoch_ = 0;
  uint64_t forgotten_ns_ = 0;
  uint64_t newest_ns_ = 0;
};

}  // namespace memd
