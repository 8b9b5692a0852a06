// Keeps what the allocator holds near what the daemon uses.

#pragma once

#include <cstdint>

namespace memd {

struct ResidentMemory {
  uint64_t total_bytes;
  uint64_t own_bytes;  // Without the program's text and the rings.

  static ResidentMemory Read();
};

// With an arena for each thread, and large blocks kept for reuse, freed memory would add up to more than the budget.
void LimitAllocator();

// Gives freed pages back to the kernel. They cost a fault each when they are needed again.
void TrimAllocator();

}  // namespace memd
