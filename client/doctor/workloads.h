// Small programs whose memory behaviour is known.

#pragma once

#include <cstddef>
#include <vector>

#include "absl/time/time.h"
#include "client/doctor/slowdown.h"

namespace memd::workloads {

// The names of their threads. What sets them up runs under another.
inline constexpr const char* kCacheResident = "cache-resident";
inline constexpr const char* kDramBound = "dram-bound";
inline constexpr const char* kTlbBound = "tlb-bound";
inline constexpr const char* kFalselyShared = "falsely-shared";
inline constexpr const char* kPageTouching = "page-touching";

inline constexpr size_t kTouchedPages = 10'000;

struct Results {
  absl::Duration cpu_time;  // Of the threads with those names, as the kernel counts it.
  std::vector<Slowdown> slowdowns;
};

// Runs each in turn, the pointer chases for `length`. The first two are then timed with sampling and without, under
// other names. Takes up to 1 GiB of memory.
Results RunAll(absl::Duration length, SamplingSwitch set_sampling);

}  // namespace memd::workloads
