// Waits for many hosts at once.

#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace memd {

// Calls `work` for each index below `count`. The threads mostly wait, so there are far more than cores.
inline void InParallel(size_t count, absl::FunctionRef<void(size_t)> work, size_t max_threads = 128) {
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::jthread> threads;
  while (threads.size() + 1 < std::min(count, max_threads) && next < count) threads.emplace_back(run);
  run();
}

}  // namespace memd
