#include "daemon/kernel/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace memd {

ResidentMemory ResidentMemory::Read() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  uint64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  return {resident * getpagesize(), (resident - of_files) * getpagesize()};
}

int64_t SpareMemory(uint64_t budget_bytes) {
  // The shares of a small budget are small beside the program itself, so shedding would gain little and never end.
  constexpr uint64_t kPercent = 55, kLeastBytes = 64 << 20;
  return static_cast<int64_t>(std::max(budget_bytes / 100 * kPercent, kLeastBytes) - ResidentMemory::Read().own_bytes);
}

void LimitAllocator() {
  mallopt(M_ARENA_MAX, 2);
  constexpr int kOwnMappingFromBytes = 1 << 20;  // Such a block goes back to the kernel when it is freed.
  mallopt(M_MMAP_THRESHOLD, kOwnMappingFromBytes);
}

void TrimAllocator() { malloc_trim(0); }

}  // namespace memd
