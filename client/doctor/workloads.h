// Small programs whose memory behaviour is known.

#pragma once

#include <cstddef>

#include "absl/time/time.h"

namespace memd::workloads {

// The names of their threads. What sets them up runs under another.
inline constexpr const char* kCacheResident = "cache-resident";
inline constexpr const char* kDramBound = "dram-bound";
inline constexpr const char* kTlbBound = "tlb-bound";
inline constexpr const char* kFalselyShared = "falsely-shared";
inline constexpr const char* kPageTouching = "page-touching";

inline constexpr size_t kTouchedPages = 10'000;

// Runs each in turn, the pointer chases for `length`. Takes up to 1 GiB of memory. Returns the CPU time of the named
// threads, as the kernel counts it.
absl::Duration RunAll(absl::Duration length);

}  // namespace memd::workloads
