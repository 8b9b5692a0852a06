// One thread reads a word, while another writes a word of the same line and never waits for it.
// Usage: sharer SECONDS [SECRET]. The reader keeps SECRET, a number, in a register. It prints its CPU nanoseconds.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <thread>

// Tests look for these names, and GCC renames what is local.
// NOLINTBEGIN(misc-use-internal-linkage)
namespace sharer {

struct alignas(128) Line {
  volatile uint64_t limit;
  uint64_t unused[6];
  volatile uint64_t epoch;
};
Line g_line;
alignas(128) std::atomic<bool> g_done;

// Loads are most of the loop, so that samples find them even on an emulator, where no instruction waits.
[[gnu::noinline]] void Read(uint64_t secret) {
  while (!g_done.load(std::memory_order_relaxed)) {
    const uint64_t sum = g_line.limit + g_line.limit + g_line.limit + g_line.limit;
    asm volatile("" : : "r"(sum), "r"(secret));
  }
}

[[gnu::noinline]] void Publish() {
  for (uint64_t x = 1; !g_done.load(std::memory_order_relaxed);) {
    for (int i = 0; i < 50; ++i) x = x * x + (x >> 7) + 1;
    g_line.epoch = x;
  }
}

}  // namespace sharer
// NOLINTEND(misc-use-internal-linkage)

int main(int argc, char** argv) {
  {
    const std::jthread reader(sharer::Read, argc > 2 ? std::strtoull(argv[2], nullptr, 0) : 0);
    const std::jthread writer(sharer::Publish);
    std::this_thread::sleep_for(std::chrono::duration<double>(std::strtod(argv[1], nullptr)));
    sharer::g_done = true;
  }
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  std::cout << (std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec)).count() << "\n";
  return 0;
}
