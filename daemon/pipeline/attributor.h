// Says whose each sample is and what it touched, as of the time that it was taken.

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "daemon/host/model.h"
#include "daemon/pipeline/line_overlaps.h"
#include "daemon/pipeline/line_waits.h"
#include "daemon/pipeline/range_cache.h"
#include "daemon/pipeline/sample_times.h"
#include "daemon/pipeline/stack_tracer.h"
#include "daemon/pipeline/tally.h"
#include "daemon/pipeline/watch_list.h"
#include "daemon/sources/source.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Attributor {
 public:
  // `columns`, and those that they are derived from.
  static ColumnSet WithInputs(ColumnSet columns);
  // Whether any of `columns` depends on side band.
  static bool NeedsModel(ColumnSet columns);

  // All three must outlive it.
  Attributor(const HostModel& model, const Plan& plan, const WatchList& watched);

  // The lines that it has seen contended loads of.
  WatchList& contended() { return contended_; }
  // The lines that it has seen timer samples on.
  LineWaits& waits() { return waits_; }
  StackPool& stacks() { return tracer_.pool(); }
  // Adds those of the last few dozen samples that had their code looked up.
  void TakeSampledPids(std::vector<uint32_t>& pids);

  // Call it whenever the model has changed.
  void Invalidate() { task_ = {.valid = {0, 0}}; }

  // Fills the derived columns that `batch` wants. `times` has a time for each sample, even one that has none of its
  // own.
  void Attribute(const Chunk& chunk, const Topology& topology, SampleTimes times, SampleBatch& batch);

 private:
  // Those of one address space, which outlast the switches between tasks.
  struct Ranges {
    std::array<uint64_t, 4> version{kUnknown};  // Of all that they were found in.
    RangeCache code;
    // These are null until they are needed.
    std::unique_ptr<RangeCache> data;
    std::unique_ptr<RangeCache> callers;  // Only executable mappings.
  };
  // Samples in a row that have the same pid and tid. It ends where the next begins.
  struct Run {
    size_t begin;
    uint64_t pid;
    HostModel::TaskView task;  // At the time of its first sample.
  };

  std::unique_ptr<Ranges>& RangesOf(uint64_t space_id) { return ranges_[space_id & (ranges_.size() - 1)]; }
  Ranges& RangesOfTask();
  void FillThreads(const Chunk& chunk, const uint64_t* times, SampleBatch& batch) const;
  // Fills `runs_`, with one more for the end of the last, and returns their number.
  size_t FindRuns(const uint64_t* times, const SampleBatch& batch);
  void FillTasks(SampleTimes times, bool is_cpu_time, SampleBatch& batch);
  // For samples of `task_`.
  void FillTask(size_t begin, size_t end, SampleTimes times, bool is_cpu_time, SampleBatch& batch);
  void FillCgroups(SampleBatch& batch) const;
  void FillLocations(Column from, Column to, size_t begin, size_t end, SampleTimes times, SampleBatch& batch);
  void FillStacks(size_t begin, size_t end, const uint64_t* times, SampleBatch& batch);
  // kUnknown if no code is mapped there.
  uint64_t LocateCode(uint64_t address, uint64_t time_ns, RangeCache& cache) const;
  void FillLayout(size_t begin, size_t end, const uint64_t* times, bool is_cpu_time, SampleBatch& batch);
  // Notes contention on the cache line of sample `i`, and names the line if it is watched. `tick_ns` is the sample's
  // time if it is a timer's, and else null.
  void FillLine(size_t i, const RangeCache::Range& range, uint64_t score, const uint64_t* tick_ns, SampleBatch& batch);
  RangeCache::Range Locate(uint64_t address, uint64_t time_ns, bool kernel_mode, bool is_data, RangeCache& cache) const;

  const HostModel& model_;
  const Plan& plan_;
  const WatchList& watched_;
  WatchList contended_;
  StackTracer tracer_;
  LineWaits waits_;
  LineOverlaps overlaps_;
  std::array<uint32_t, 32> sampled_pids_{};  // A ring, with one for each run of a task's samples.
  size_t sampled_runs_ = 0;
  std::array<Run, SampleBatch::kCapacity + 1> runs_{};
  // The task of the last sample.
  uint64_t pid_ = kUnknown;
  uint64_t tid_ = kUnknown;
  HostModel::TaskView task_{.valid = {0, 0}};
  std::vector<std::unique_ptr<Ranges>> ranges_;  // By the low bits of the space's id. Each is made when first needed.
};

}  // namespace memd
