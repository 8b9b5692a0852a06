// The cache lines whose accesses keep their place in the line. A store shows no contention, so a line is watched from
// the round after its first contended load, or on a timer after its second sample.

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace memd {

class WatchList {
 public:
  // The widest line of any processor.
  static constexpr int kLineBits = 7;

  // Far more than a report shows, so that a contended line outlasts the many that another core serves once.
  static constexpr size_t kUsualCapacity = 2048;

  // An address space and a line in it, or a shared file and a line of that.
  using Line = std::pair<uint64_t, uint64_t>;

  // It holds up to twice `capacity`.
  explicit WatchList(size_t capacity) : capacity_(capacity) {}

  void Note(Line line, uint64_t score) {
    lines_[line] += score;
    if (lines_.size() == 2 * capacity_) KeepBest(capacity_);
  }
  void TakeAll(WatchList& other) {
    for (const auto& [line, score] : other.lines_) Note(line, score);
    other.lines_.clear();
  }

  // Halves their scores, so that lines which have gone quiet make way in time.
  void KeepBest(size_t count) {
    if (lines_.size() <= count) return;
    std::vector<std::pair<Line, uint64_t>> all(lines_.begin(), lines_.end());
    const auto end = all.begin() + static_cast<ptrdiff_t>(count);
    std::ranges::nth_element(all, end, std::greater(),
                             [](const auto& each) { return std::pair(each.second, each.first); });
    lines_.clear();
    std::for_each(all.begin(), end, [&](const auto& each) { lines_[each.first] = each.second / 2; });
  }

  bool Has(Line line) const { return lines_.contains(line); }
  size_t capacity() const { return capacity_; }

 private:
  size_t capacity_;
  absl::flat_hash_map<Line, uint64_t> lines_;  // With their scores.
};

}  // namespace memd
