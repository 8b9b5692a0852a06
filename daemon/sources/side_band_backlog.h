// Keeps the cost of side band within its share of the CPU budget. Understanding a fork or an mmap record costs about a
// hundred times as much as copying it, and on a busy host most of them explain no sample. So they wait here unparsed
// until it is known which tasks were sampled.
//
//   Always         The records of a process or thread that began and ended without a sample are dropped.
//   In debt        Mappings of data are skipped for processes without a sample, and beyond a few hundred a second for
//                  any one process. /proc tells the rest once such a process is sampled.
//   Deep in debt   They are also skipped for sampled processes that have ended. Their code keeps its names.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "daemon/kernel/time_allowance.h"
#include "daemon/sources/source.h"
#include "decoders/perf/side_band.h"

namespace memd {

// The pids and tids of all samples that have not been counted and are from before `until_ns`.
struct SampledTasks {
  // Nothing if a chunk is an SPE trace, which takes too long to decode twice.
  static std::optional<SampledTasks> In(std::span<const Chunk> chunks, uint64_t until_ns);

  absl::flat_hash_set<uint32_t> ids;
  uint64_t until_ns = 0;
};

// Belongs to one thread. Times of day are by Clock::Uptime().
class SideBandBacklog {
 public:
  // `cores` is the CPU time that side band may take, per second.
  explicit SideBandBacklog(double cores);

  // Returns false, and does nothing, unless it is a sound fork, exit, comm or mmap record.
  bool Add(const perf::Record& record, const perf::EventSet& events);

  // Gives `take` what is worth applying of the records up to `until_ns`, in time order. Without `sampled`, any task may
  // have been sampled.
  void Release(uint64_t until_ns, const std::optional<SampledTasks>& sampled, absl::Duration now,
               absl::FunctionRef<void(perf::SideBand)> take);

  uint64_t newest_ns() const { return newest_ns_; }
  size_t size() const { return entries_.size(); }
  // It should be released soon.
  bool IsFull() const;
  // Whether mappings have been skipped lately.
  bool IsSkipping(absl::Duration now) const;

 private:
  enum class Kind : uint8_t { kFork, kExit, kComm, kCode, kData };
  struct Entry {
    uint64_t time_ns;
    uint32_t offset;  // Of the record in `bytes_`.
    perf::TaskId task;
    Kind kind;
  };
  // What the records of one release say of a process or a thread.
  struct Life {
    bool began = false;  // Its first record was its fork.
    bool is_needed = false;
    int tasks = 0;  // Forks less exits.
    uint64_t last_exit_ns = 0;

    bool HasEnded() const { return began && tasks == 0; }
  };
  struct Lives {
    absl::flat_hash_map<uint32_t, Life> processes;
    absl::flat_hash_map<uint32_t, Life> threads;  // But for each process's first.
  };
  struct Skipped {
    uint64_t first_ns = kUnknown;
    perf::SkippedMmaps mmaps{.task = {}, .start = kUnknown};

    void Add(const perf::Record& record);
  };
  struct Flow {
    uint32_t data_records = 0;  // In this second.
    Skipped skipped;
  };

  perf::Record RecordOf(const Entry& entry) const;
  Lives FindLives(std::span<const Entry> entries, const std::optional<SampledTasks>& sampled) const;
  // Tells of the records that Add() has skipped, and sets how many it takes in the next second.
  void ReleaseFlows(uint64_t until_ns, absl::Duration now, absl::FunctionRef<void(perf::SideBand)> take);
  void KeepFrom(size_t first_entry);

  TimeAllowance allowance_;
  std::vector<uint8_t> bytes_;
  std::vector<Entry> entries_;
  std::vector<perf::SideBand> kept_;           // Only for Release(), which would fault in new pages for it each time.
  absl::flat_hash_map<uint32_t, Flow> flows_;  // By pid.
  uint32_t max_data_records_;                  // For one process in this second.
  absl::Duration second_began_ = -absl::InfiniteDuration();
  absl::Duration skipped_at_ = -absl::InfiniteDuration();
  uint64_t newest_ns_ = 0;
};

}  // namespace memd
