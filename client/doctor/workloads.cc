#include "client/doctor/workloads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <functional>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/uptime.h"

namespace memd::workloads {
namespace {

constexpr size_t kLineBytes = 128;         // The longest of any processor.
constexpr int kAccessesPerStep = 100'000;  // So that looking at the clock takes next to no samples.

using Step = std::function<void(size_t index)>;

// Runs `step(index)` over and over on named threads, for `length` or, if that is 0, once.
// Like the workloads below, it returns their CPU time.
absl::Duration RunThreads(const char* name, size_t count, absl::Duration length, const Step& step) {
  const absl::Duration end = Uptime() + length;
  std::vector<timespec> used(count);
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      pthread_setname_np(pthread_self(), name);
      do {
        step(index);
      } while (Uptime() < end);
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used[index]);
    });
  }
  threads.clear();
  absl::Duration sum;
  for (const timespec& each : used) sum += absl::DurationFromTimespec(each);
  return sum;
}

absl::Duration WithMemory(size_t bytes, int advice, const std::function<absl::Duration(char*)>& use) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return absl::ZeroDuration();  // It will be reported as having no samples.
  const absl::Cleanup unmap = [&] { munmap(memory, bytes); };
  madvise(memory, bytes, advice);
  return use(static_cast<char*>(memory));
}

// Each load gives the address of the next, in an order that no prefetcher can guess. `afterwards` may take
// more steps of the same chase.
absl::Duration Chase(const char* name, size_t bytes, size_t stride, int advice, absl::Duration length,
                     const std::function<void(const Step&)>& afterwards = nullptr) {
  return WithMemory(bytes, advice, [&](char* memory) {
    std::vector<uint32_t> order(bytes / stride);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::minstd_rand(std::random_device()()));
    // Lines at the same offset of each page would all fall into a few cache sets.
    const auto slot = [&](size_t i) { return memory + i * stride + i * kLineBytes % stride; };
    for (size_t i = 0; i < order.size(); ++i)
      *reinterpret_cast<void**>(slot(order[i])) = slot(order[(i + 1) % order.size()]);
    void* position = slot(0);
    const Step step = [&](size_t /*index*/) {
      void* next = position;
      for (int i = 0; i < kAccessesPerStep; ++i) {
        void* const from = next;
        next = *static_cast<void* volatile*>(from);
        asm volatile("" : : "r"(from), "r"(next));  // So that the load leaves its address in a register for the timer.
      }
      position = next;
    };
    const absl::Duration used = RunThreads(name, 1, length, step);
    if (afterwards) afterwards(step);
    return used;
  });
}

// Several threads, so that not all can be on one core.
absl::Duration ShareFalsely(absl::Duration length) {
  alignas(kLineBytes) std::array<std::atomic<uint64_t>, 4> counters{};
  return RunThreads(kFalselyShared, counters.size(), length, [&](size_t index) {
    // The full barrier keeps the next load from being served by this thread's own store.
    for (int i = 0; i < kAccessesPerStep; ++i) counters[index].store(counters[index].load() + 1);
  });
}

absl::Duration TouchPages() {
  const size_t page_bytes = getpagesize();
  return WithMemory(kTouchedPages * page_bytes, MADV_NOHUGEPAGE, [&](char* memory) {
    return RunThreads(kPageTouching, 1, absl::ZeroDuration(), [&](size_t /*index*/) {
      for (size_t page = 0; page < kTouchedPages; ++page) static_cast<volatile char*>(memory)[page * page_bytes] = 1;
    });
  });
}

// `repeats` steps must take a millisecond or more.
Slowdown TimeByTurns(const char* workload, const char* thread_name, const Step& step, int repeats,
                     SamplingSwitch set_sampling) {
  Slowdown slowdown{thread_name, workload, {}, {}};
  const auto steps = [&] {
    for (int i = 0; i < repeats; ++i) step(0);
  };
  RunThreads(thread_name, 1, absl::ZeroDuration(),
             [&](size_t /*index*/) { MeasureSlowdown(steps, set_sampling, slowdown); });
  return slowdown;
}

}  // namespace

Results RunAll(absl::Duration length, SamplingSwitch set_sampling) {
  const size_t page_bytes = getpagesize();
  constexpr size_t kLessThanAnyL1 = 8 << 10, kMoreThanAnyCache = size_t{1} << 30;
  const size_t quarter_of_memory = sysconf(_SC_PHYS_PAGES) / 4 * page_bytes;
  const size_t most_bytes = std::min(kMoreThanAnyCache, quarter_of_memory);
  constexpr size_t kMorePagesThanAnyTlb = 16'384;
  constexpr int kCachedStepsPerMillisecond = 10;
  std::vector<Slowdown> slowdowns;
  absl::Duration used = Chase(kCacheResident, kLessThanAnyL1, kLineBytes, MADV_NORMAL, length, [&](const Step& step) {
    slowdowns.push_back(TimeByTurns(kCacheResident, "timed-cache", step, kCachedStepsPerMillisecond, set_sampling));
  });
  used += Chase(kDramBound, most_bytes, kLineBytes, MADV_HUGEPAGE, length, [&](const Step& step) {
    slowdowns.push_back(TimeByTurns(kDramBound, "timed-dram", step, 1, set_sampling));
  });
  used +=
      Chase(kTlbBound, std::min(most_bytes, kMorePagesThanAnyTlb * page_bytes), page_bytes, MADV_NOHUGEPAGE, length);
  used += ShareFalsely(2 * length);  // The timer takes up to a second to suspect the line.
  return {used + TouchPages(), std::move(slowdowns)};
}

}  // namespace memd::workloads
