// Measures how much of its time a busy thread loses to interrupts, by reading the clock over and over. That is far
// steadier than timing a program. Usage: gaps SECONDS THREADS [shared]
//
// With `shared`, the threads spend their time on words of one line, so that memd watches it. It prints, for the thread
// that lost most: the interruptions a second, and the percent of time lost to short ones and to all.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::nanoseconds;

constexpr nanoseconds kLeastGap(2500);   // One turn of the loop takes less, and any interrupt in a guest more.
constexpr nanoseconds kLongGap(50'000);  // Beyond this, another task has run.
constexpr int kWritesPerTurn = 4;

struct Loss {
  int64_t gaps = 0;
  nanoseconds in_short{};
  nanoseconds in_all{};
};

alignas(128) std::array<std::atomic<uint64_t>, 8> g_line;

Loss Spin(Clock::time_point end, std::atomic<uint64_t>* word) {
  Loss loss;
  for (Clock::time_point before = Clock::now(); before < end;) {
    for (int i = 0; word != nullptr && i < kWritesPerTurn; ++i) word->fetch_add(1);
    const Clock::time_point now = Clock::now();
    if (const nanoseconds gap = now - before; gap >= kLeastGap) {
      ++loss.gaps;
      loss.in_all += gap;
      if (gap < kLongGap) loss.in_short += gap;
    }
    before = now;
  }
  return loss;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::chrono::seconds length(std::stoi(argv[1]));
  std::vector<Loss> losses(std::stoul(argv[2]));
  {
    const Clock::time_point end = Clock::now() + length;
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < losses.size(); ++i)
      threads.emplace_back([&, i] { losses[i] = Spin(end, argc > 3 ? &g_line[i % g_line.size()] : nullptr); });
  }
  const Loss worst = std::ranges::max(losses, {}, &Loss::in_short);
  const auto percent = [&](nanoseconds lost) { return 100 * (std::chrono::duration<double>(lost) / length); };
  std::printf("%.0f %.3f %.3f\n", static_cast<double>(worst.gaps) / static_cast<double>(length.count()),
              percent(worst.in_short), percent(worst.in_all));
  return 0;
}
