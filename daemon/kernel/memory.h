// Keeps what the allocator holds near what the daemon uses.

#pragma once

#include <cstdint>

namespace memd {

struct ResidentMemory {
  uint64_t total_bytes;
  uint64_t own_bytes;  // Without the program's text and the rings.

  static ResidentMemory Read();
};

// How far the process is below the point at which it has to shed memory, so that a burst of samples, a query and a
// large binary's symbols still fit into `budget_bytes`. It is negative beyond that point.
int64_t SpareMemory(uint64_t budget_bytes);

// With an arena for each thread, and large blocks kept for reuse, freed memory would add up to more than the budget.
void LimitAllocator();

// Gives freed pages back to the kernel. They cost a fault each when they are needed again.
void TrimAllocator();

}  // namespace memd
