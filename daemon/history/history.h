// The recent windows, within a memory budget.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/time/time.h"
#include "profile/window.h"

namespace memd {

// One thread appends; any may read. Readers take shared pointers under a brief lock and work on their own time, so a
// slow one delays nobody.
class History {
 public:
  // What the budget is meant to hold, however busy the host. On a quiet one it holds far more.
  static constexpr size_t kPromisedWindows = 330;

  struct Totals {
    v1::Ledger ledger;  // Of every window ever appended.
    size_t windows = 0;
    size_t bytes = 0;
    absl::Time start = absl::InfiniteFuture();
    absl::Time end = absl::InfinitePast();
  };
  struct Next {
    std::shared_ptr<const Window> window;  // Null if none came in time.
    uint64_t sequence = 0;                 // Above the one asked for if windows have been dropped.
    bool ended = false;                    // No more will come.
  };

  explicit History(size_t max_bytes) : max_bytes_(max_bytes) {}

  // A new window may be this large. Older ones are thinned out as room runs short, and then dropped.
  size_t max_window_bytes() const { return max_bytes_ / 32; }

  void Append(Window window);
  void End();

  // Those that overlap the range.
  std::vector<std::shared_ptr<const Window>> Between(absl::Time since, absl::Time until) const;
  Totals totals() const;

  // Windows are numbered from 0 as they are appended. This is the first that ends after `time`, even if it is to come.
  uint64_t SequenceAt(absl::Time time) const;
  Next WaitFor(uint64_t sequence, absl::Duration timeout) const;

 private:
  const size_t max_bytes_;
  uint64_t unthinned_sequence_ = 0;  // Belongs to the thread that appends.

  // Only that thread changes what follows, so it reads it without the lock.
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<std::shared_ptr<const Window>> windows_;
  uint64_t first_sequence_ = 0;
  size_t bytes_ = 0;
  v1::Ledger ledger_;
  bool ended_ = false;
};

}  // namespace memd
