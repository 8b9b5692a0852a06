// Learns from /proc what the side band has not told: what was running before, and what was lost.

#pragma once

#include <cstdint>
#include <future>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "daemon/discovery/workloads.h"
#include "daemon/kernel/opener.h"
#include "daemon/naming/finder.h"
#include "daemon/sources/source.h"

namespace memd {

// Reading a process's maps can block, so another thread does it, a batch of processes at a time. By the time a batch is
// back, the side band may have told of changes that it missed; those are repeated after it.
class ProcScan {
 public:
  // `finder` may be null.
  ProcScan(std::string proc, Opener& opener, Workloads& workloads, Finder* finder)
      : proc_(std::move(proc)), opener_(opener), workloads_(workloads), finder_(finder) {}

  // `time_ns` is that of the newest side band that has been handed on.
  void Start(uint64_t time_ns);
  bool is_running() const { return batch_.valid(); }

  // Takes note of the side band in `round`, and appends any batch that is ready, as having happened at `time_ns`.
  void Continue(uint64_t time_ns, Round& round);

 private:
  struct Batch {
    std::vector<perf::SideBand> records;
    std::vector<uint32_t> unread_pids;
  };

  void StartBatch();
  Batch Read(std::vector<uint32_t> pids);
  void HoldBinaries(const std::vector<perf::SideBand>& records);

  const std::string proc_;
  Opener& opener_;
  Workloads& workloads_;
  Finder* const finder_;
  size_t binaries_held_ = 0;  // Belongs to the thread that reads.
  std::vector<uint32_t> pids_left_;
  absl::flat_hash_set<uint32_t> batch_pids_;
  std::vector<perf::SideBand> meanwhile_;
  Round::Census census_;
  std::future<Batch> batch_;
};

}  // namespace memd
