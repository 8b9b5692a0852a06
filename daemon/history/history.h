// The windows that can be asked about.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "profile/window/window.h"

namespace memd {

// One thread appends seconds, a Retention decides what becomes of them, and any thread may read. Readers take shared
// pointers under a brief lock and work on their own time, so a slow one delays nobody.
class History {
 public:
  // Setting the clock back by up to this much costs the seconds that come again. Beyond it, it costs the earlier ones.
  static constexpr absl::Duration kLongestRepeat = absl::Minutes(1);

  struct Usage {
    size_t memory_bytes = 0;
    uint64_t disk_bytes = 0;
    std::string disk_error = {};
    // Every second before this one has been added up, and its longer window is on disk to stay if there is a disk.
    uint64_t settled_sequence = 0;
    // Stored windows from before this may have been lost to damage.
    absl::Time damaged_until = absl::InfinitePast();
  };
  struct Totals {
    v1::Ledger ledger;  // Since this was made.
    size_t windows = 0;
    Usage usage;
  };
  struct Batch {
    std::vector<WindowPtr> windows;
    bool ended = false;  // No more will come.
  };

  // New windows are numbered from `first_sequence`, or after the stored ones. If more than `max_waiting_bytes` of them
  // wait for Retention, the oldest are dropped.
  explicit History(uint64_t first_sequence = 1, size_t max_waiting_bytes = ~size_t{0})
      : max_waiting_bytes_(max_waiting_bytes), first_sequence_(first_sequence), next_sequence_(first_sequence) {}

  // For the thread that appends. Skip() counts a window's samples as repeated.
  void Append(Window second);
  void Skip(const Window& second);
  void End();

  // For Retention. Resume() comes before anything else.
  void Resume(std::span<const WindowPtr> stored);
  // The seconds from `sequence` on, after waiting up to `timeout` for one.
  Batch WaitForSeconds(uint64_t sequence, absl::Duration timeout) const;
  // Replaces all windows from before `sequence`. `seconds` are in order.
  void Publish(uint64_t sequence, const std::vector<WindowPtr>& seconds, std::vector<WindowPtr> longer, Usage usage);

  // For readers. Both give a ChooseWindows().
  std::vector<WindowPtr> Between(absl::Time since, absl::Time until) const;
  Batch WaitFrom(uint64_t sequence, absl::Duration timeout) const;
  // Of every length, and so with repeats.
  std::vector<WindowPtr> All() const;
  Totals totals() const;
  // Of the last second that was not late.
  std::optional<absl::Time> NewestEnd() const;

  uint64_t first_sequence() const { return first_sequence_; }
  uint64_t next_sequence() const;

 private:
  // Returns false for a second that is not to be kept.
  bool PlaceInTime(Window& second);
  void DropWaitingOverLimit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_waiting_bytes_;
  uint64_t first_sequence_;

  // These belong to the thread that appends.
  WindowPtr newest_;  // The last that was not late.
  bool repeating_ = false;
  v1::Ledger skipped_;  // Waits for the next window that is kept.

  mutable Mutex mutex_;
  mutable std::condition_variable changed_;
  std::deque<WindowPtr> seconds_ ABSL_GUARDED_BY(mutex_);  // By sequence.
  std::vector<WindowPtr> longer_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_sequence_ ABSL_GUARDED_BY(mutex_);
  uint64_t published_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  v1::Ledger ledger_ ABSL_GUARDED_BY(mutex_);
  Usage usage_ ABSL_GUARDED_BY(mutex_);
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace memd
