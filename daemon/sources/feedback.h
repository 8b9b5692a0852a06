// The one thing that flows against the data: what the pipeline tells its source between two rounds.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/time/time.h"

namespace memd {

struct Feedback {
  // A cache line on which threads spend time, so that it is worth finding out who writes it.
  struct SuspectLine {
    static constexpr uint64_t kBytes = 64;

    uint32_t pid = 0;
    // Of the line's start, in that process. A line of shared memory has an entry for each process that maps it.
    uint64_t address = 0;
    double cores = 0;     // The CPU time that timer samples have lately found there, per second.
    bool shared = false;  // Whether it is in a shared mapping, so that other processes may use it.
  };

  // Costliest first. Only a source whose cost is CPU time gets any. Each list replaces the last.
  std::vector<SuspectLine> suspect_lines;
  // Some of the processes that were sampled. The more samples one has, the likelier it is among them.
  std::vector<uint32_t> sampled_pids;
  // Those of them whose mappings are due to be compared with /proc.
  std::vector<uint32_t> pids_to_check;
  // What sampling, naming and storing have cost since the start.
  absl::Duration cpu_time;
};

}  // namespace memd
