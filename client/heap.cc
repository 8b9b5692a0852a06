#include "client/heap.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace memd {

void StartHeapOnHugePages() {
  constexpr int kHeapBytes = 64 << 20, kUsualPadBytes = 128 << 10;
  // Larger blocks that the heap has no room for are mapped apart, and go back to the kernel when they are freed.
  constexpr int kOwnMappingFromBytes = 4 << 20;
  mallopt(M_MMAP_THRESHOLD, kOwnMappingFromBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * kHeapBytes);
  mallopt(M_TOP_PAD, kHeapBytes);
  char* const begin = static_cast<char*>(sbrk(0));
  void* volatile const more_than_it_has = std::malloc(kOwnMappingFromBytes / 2);
  std::free(more_than_it_has);
  madvise(begin, static_cast<char*>(sbrk(0)) - begin, MADV_HUGEPAGE);
  mallopt(M_TOP_PAD, kUsualPadBytes);
}

}  // namespace memd
