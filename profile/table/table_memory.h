// The blocks that large hash tables lie in.

#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace memd {

struct FreeBlock {
  void operator()(void* memory) const { std::free(memory); }
};
// From malloc(), realloc() or aligned_alloc().
template <typename T>
using MallocBlock = std::unique_ptr<T, FreeBlock>;

// For a block from malloc() that has not been written to yet. Rows are hit at random, so a large table spends much of
// its time on TLB misses.
inline void PreferHugePages(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  // The whole of malloc's mapping, or it would be split in two and realloc() could no longer move it.
  const size_t before = reinterpret_cast<uintptr_t>(memory) % getpagesize();
  madvise(static_cast<char*>(memory) - before, before + bytes, MADV_HUGEPAGE);
}

}  // namespace memd
