// A few threads that do one job each, all at once, on request.

#pragma once

#include <barrier>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace memd {

class WorkerThreads {
 public:
  // The thread that calls Run() does job 0, so with one job there is no other thread.
  WorkerThreads(size_t size, std::function<void(size_t)> job)
      : job_(std::move(job)), gate_(static_cast<ptrdiff_t>(size)) {
    for (size_t index = 1; index < size; ++index) {
      threads_.emplace_back([this, index] {
        for (gate_.arrive_and_wait(); !stopping_; gate_.arrive_and_wait()) {
          job_(index);
          gate_.arrive_and_wait();
        }
      });
    }
  }

  ~WorkerThreads() {
    stopping_ = true;
    gate_.arrive_and_wait();
  }

  // The jobs see all that the caller wrote before, and the caller then sees all that they wrote.
  void Run() {
    gate_.arrive_and_wait();
    job_(0);
    gate_.arrive_and_wait();
  }

 private:
  const std::function<void(size_t)> job_;
  std::barrier<> gate_;
  bool stopping_ = false;  // Ordered by `gate_`.
  std::vector<std::jthread> threads_;
};

}  // namespace memd
