// The tutorial's program. Two threads handle made-up requests for three seconds, and each counts its own.
// Build it with: c++ -O2 -g -pthread tally.cc -o tally

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <thread>

namespace {

struct Stats {
  std::atomic<uint64_t> reads;
  std::atomic<uint64_t> writes;
};
alignas(128) Stats stats;
alignas(128) std::atomic<bool> stopping;

// Stands in for the real work on a request.
uint64_t Handle(uint64_t request) { return (request ^ request >> 31) * 0x9FB21C651E98DF25 + 1; }

[[gnu::noinline]] void ServeReads() {
  for (uint64_t request = 1; !stopping && request != 0; request = Handle(request)) ++stats.reads;
}

[[gnu::noinline]] void ServeWrites() {
  for (uint64_t request = 2; !stopping && request != 0; request = Handle(request)) ++stats.writes;
}

}  // namespace

int main() {
  constexpr int kSeconds = 3;
  std::thread reader(ServeReads);
  std::thread writer(ServeWrites);
  std::this_thread::sleep_for(std::chrono::seconds(kSeconds));
  stopping = true;
  reader.join();
  writer.join();
  std::printf("%.0f million requests a second\n", static_cast<double>(stats.reads + stats.writes) / kSeconds / 1e6);
}
