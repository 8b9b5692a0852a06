// Touches a number of fresh pages from one function. With a second argument, it first waits for that file to exist.

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

// Tests look for these names, and GCC renames functions that are local.
// NOLINTBEGIN(misc-use-internal-linkage)
namespace toucher {

char g_table[64 << 16] = {1};

[[gnu::noinline]] void TouchPages(volatile char* memory, size_t pages, size_t stride) {
  for (size_t page = 0; page < pages; ++page) memory[page * stride] = 1;
}

}  // namespace toucher
// NOLINTEND(misc-use-internal-linkage)

int main(int argc, char** argv) {
  const size_t pages = std::strtoul(argv[1], nullptr, 10);
  const size_t page_bytes = getpagesize();
  void* const memory = mmap(nullptr, pages * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, pages * page_bytes, MADV_NOHUGEPAGE);
  while (argc > 2 && access(argv[2], F_OK) != 0) usleep(10'000);
  toucher::TouchPages(static_cast<char*>(memory), pages, page_bytes);
  toucher::TouchPages(toucher::g_table + (1 << 16), 60, 1 << 16);
  return 0;
}
