// Keeps clients, however many and however slow, from taking the CPU and memory that sampling needs.

#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/mutex.h"

namespace memd {

// Whoever waits looks this often whether it should go on.
inline constexpr absl::Duration kHandlerPoll = absl::Milliseconds(250);

// Lets only so many work at once, in the order of their coming.
class Turns {
 public:
  explicit Turns(size_t count) : count_(count) {}

  // Runs `work` in its turn, unless `still_wanted` fails before that.
  absl::Status Take(absl::FunctionRef<absl::Status()> still_wanted, absl::FunctionRef<absl::Status()> work);

 private:
  const size_t count_;
  Mutex mutex_;
  std::list<std::condition_variable> queue_ ABSL_GUARDED_BY(mutex_);  // Those at work are at its front.
};

// Accounts for answers that their clients have not taken yet. When those are too large, the oldest are cancelled.
class Outbox {
 public:
  explicit Outbox(size_t max_bytes) : max_bytes_(max_bytes) {}

  // `cancel` makes `send` return. Any thread may call it, but only before this returns.
  absl::Status Hold(size_t bytes, absl::FunctionRef<void()> cancel, absl::FunctionRef<absl::Status()> send);

  size_t max_bytes() const { return max_bytes_; }

 private:
  struct Held {
    size_t bytes;  // 0 once it is cancelled.
    absl::FunctionRef<void()> cancel;
  };

  const size_t max_bytes_;
  Mutex mutex_;
  std::list<Held> held_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

struct Limits {
  explicit Limits(size_t memory_budget) : max_row_bytes(memory_budget / 10), outbox(memory_budget / 5) {}

  // For each server. One beyond it fails with RESOURCE_EXHAUSTED.
  static constexpr int kMaxCalls = 256;
  // Parsed, a request can take thirty times as much, and every call may be waiting with one.
  static constexpr int kMaxRequestBytes = 64 << 10;
  static constexpr absl::Duration kLongestWork = absl::Seconds(30);

  Turns queries{2};
  // Streams take a window at a time, and should not wait for a long query.
  Turns windows{1};
  const size_t max_row_bytes;  // For each query.
  Outbox outbox;
};

}  // namespace memd
