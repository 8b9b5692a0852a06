// Learns from /proc what the side band has not told: what was running before, and what was lost.

#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "daemon/discovery/workloads.h"
#include "daemon/kernel/clock.h"
#include "daemon/kernel/opener.h"
#include "daemon/kernel/time_allowance.h"
#include "daemon/naming/finder.h"
#include "daemon/sources/source.h"

namespace memd {

// Reading a process's maps can block, so another thread does it, a batch of processes at a time. By the time a batch is
// back, the side band may have told of changes that it missed; those are repeated after it.
//
// The processes that are likeliest to be sampled come first. Mappings are what costs: once the allowance is spent, the
// remaining processes get their names and cgroups at once, and their mappings as the allowance permits.
class ProcScan {
 public:
  // All must outlive it. `finder` may be null.
  ProcScan(std::string proc, Opener& opener, const Clock& clock, Workloads& workloads, Finder* finder);

  // For when it is idle. `time_ns` is that of the newest side band that has been handed on.
  void Start(uint64_t time_ns);
  // Whether it has yet to tell of some tasks.
  bool is_running() const { return is_listing_; }
  // Whether the processes that were running or waiting for a disk are still to come.
  bool lacks_active_processes() const { return is_listing_ && (!is_sorted_ || active_left_ > 0); }
  // Whether Continue() should be called again soon.
  bool is_reading() const { return batch_.valid(); }
  bool CanStart() const { return !is_listing_ && !is_reading() && !allowance_.IsSpent(clock_.Uptime()); }

  // Takes note of the side band in `round`, and appends any batch that is ready, as having happened at `time_ns`.
  void Continue(uint64_t time_ns, Round& round);

 private:
  struct Job {
    std::vector<uint32_t> pids;
    bool reads_tasks;
    bool reads_maps;
  };
  struct Batch {
    std::vector<perf::SideBand> records = {};
    std::vector<uint32_t> pids_left = {};  // In the order to read them in.
    size_t active = 0;                     // How many of those are running, after the sorting.
    absl::Duration cpu_time = {};
  };

  Batch Sort() const;
  Batch Read(const Job& job);
  void HoldBinaries(const std::vector<perf::Mmap>& mappings);
  void StartBatch();
  void Take(Batch batch, uint64_t time_ns, Round& round);

  const std::string proc_;
  Opener& opener_;
  const Clock& clock_;
  Workloads& workloads_;
  Finder* const finder_;
  TimeAllowance allowance_;
  absl::flat_hash_set<uint64_t> held_inodes_;  // Belongs to the thread that reads.

  bool is_listing_ = false;
  bool is_sorted_ = false;
  size_t active_left_ = 0;
  std::deque<uint32_t> unlisted_;  // Processes of which nothing has been read.
  std::deque<uint32_t> unmapped_;  // Those that lack only their mappings.
  Round::Census census_;

  Job job_{};
  absl::flat_hash_set<uint32_t> job_pids_;
  std::vector<perf::SideBand> meanwhile_;
  std::future<Batch> batch_;
};

}  // namespace memd
