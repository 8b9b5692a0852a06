// Shares one budget of locked memory among the rings of all CPUs.

#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

#include "daemon/kernel/machine.h"

namespace memd {

// For one CPU. Each is a power of two, and at least a page.
struct RingSizes {
  size_t side_band_bytes;
  size_t sample_bytes;      // For each event.
  bool has_room_for_clock;  // The CpuClock is the first thing to do without.

  // SPE's driver uses only whole free pages of its ring. With fewer than these it stops long before the ring is full.
  static constexpr size_t kSoundTracePages = 4;

  // For `events` sampling events on each of `cpus` CPUs. Control pages and the small rings of SPE's notices, the
  // ExecListener and the CpuClock are within the budget, which is exceeded only if the smallest rings do not fit.
  static RingSizes Within(uint64_t budget_bytes, size_t cpus, size_t events, size_t page_bytes);
};

// What the kernel allows any user for each CPU. It is more where pages are large, and on a small host enough for a
// burst of page faults.
uint64_t DefaultRingBudget(size_t cpus, size_t page_bytes = getpagesize());

// How much the kernel will let a process without privilege lock for rings, given its RLIMIT_MEMLOCK.
uint64_t RingAllowance(const Machine& machine, uint64_t memlock_limit_bytes);

// Raises the limits of this process, and gives as much of `wanted_bytes` as it may then lock. 0 is the default.
uint64_t ClaimRingBudget(const Machine& machine, uint64_t wanted_bytes = 0);

}  // namespace memd
