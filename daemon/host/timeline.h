// A value that changes over time, and remembers what it was.

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace memd {

// From `begin` up to, but not including, `end`: of times or of addresses.
struct Interval {
  uint64_t begin = 0;
  uint64_t end = ~uint64_t{0};

  // It ends early where it would wrap around.
  static Interval OfSize(uint64_t begin, uint64_t size) { return {begin, begin + std::min(size, ~begin)}; }

  bool Contains(uint64_t value) const { return value - begin < end - begin; }
  bool operator==(const Interval&) const = default;
  void Narrow(Interval other) {
    begin = std::max(begin, other.begin);
    end = std::min(end, other.end);
  }
};

template <typename T>
class Timeline {
 public:
  // A time earlier than the last change counts as that change's time.
  void Set(uint64_t since_ns, T value) {
    if (!changes_.empty() && since_ns <= changes_.back().since_ns) {
      changes_.back().value = std::move(value);
    } else {
      changes_.push_back({since_ns, std::move(value)});
    }
  }

  // Null before the first change. Narrows `valid` to the times that have the same answer.
  const T* At(uint64_t time_ns, Interval& valid) const {
    const auto next = std::ranges::upper_bound(changes_, time_ns, {}, &Change::since_ns);
    if (next != changes_.end()) valid.end = std::min(valid.end, next->since_ns);
    if (next == changes_.begin()) return nullptr;
    valid.begin = std::max(valid.begin, (next - 1)->since_ns);
    return &(next - 1)->value;
  }

  const T* latest() const { return changes_.empty() ? nullptr : &changes_.back().value; }
  uint64_t latest_change_ns() const { return changes_.empty() ? 0 : changes_.back().since_ns; }

  // Drops the values that had been replaced by `time_ns`, once they are enough to be worth moving the rest.
  void Forget(uint64_t time_ns) {
    const auto stale = std::ranges::upper_bound(changes_, time_ns, {}, &Change::since_ns) - changes_.begin() - 1;
    if (stale > 0 && static_cast<size_t>(stale) >= changes_.size() / 2) {
      changes_.erase(changes_.begin(), changes_.begin() + stale);
    }
  }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const Change& change : changes_) visit(change.value);
  }

 private:
  struct Change {
    uint64_t since_ns;
    T value;
  };

  absl::InlinedVector<Change, 1> changes_;
};

}  // namespace memd
