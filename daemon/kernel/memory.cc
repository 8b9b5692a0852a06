#include "daemon/kernel/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>

namespace memd {

ResidentMemory ResidentMemory::Read() {
  uint64_t mapped = 0;
  uint64_t resident = 0;
  uint64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  return {resident * getpagesize(), (resident - of_files) * getpagesize()};
}

void LimitAllocator() {
  mallopt(M_ARENA_MAX, 2);
  constexpr int kOwnMappingFromBytes = 1 << 20;  // Such a block goes back to the kernel when it is freed.
  mallopt(M_MMAP_THRESHOLD, kOwnMappingFromBytes);
}

void TrimAllocator() { malloc_trim(0); }

}  // namespace memd
