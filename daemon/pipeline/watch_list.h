// The cache lines whose accesses keep their place in the line. A store shows no contention, so a line is watched from the round after
// its first contended load, or on a timer after its second sample.

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoders/sample_batch.h"

namespace memd {

class WatchList {
 public:
  // The widest line of any processor.
  static constexpr int kLineBits = 7;

  // Far more than a report shows, so that a contended line outlasts the many that another core serves once.
  static constexpr size_t kUsualCapacity = 2048;

  // An address space and a line in it, or a shared file and a line of that.
  using Line = std::pair<uint64_t, uint64_t>;

  // It holds up to twice `capacity`. Lines get numbers from `first_id` on, which say nothing about their addresses.
  explicit WatchList(size_t capacity, uint64_t first_id = 0) : capacity_(capacity), next_id_(first_id) {}

  void Note(Line line, uint64_t score) {
    const auto [entry, added] = lines_.try_emplace(line, Entry{next_id_, 0});
    next_id_ += added ? 1 : 0;
    entry->second.score += score;
    if (lines_.size() == 2 * capacity_) KeepBest(capacity_);
  }
  void TakeAll(WatchList& other) {
    for (const auto& [line, entry] : other.lines_) Note(line, entry.score);
    other.lines_.clear();
  }

  // Halves their scores, so that lines which have gone quiet make way in time.
  void KeepBest(size_t count) {
    if (lines_.size() <= count) return;
    std::vector<std::pair<Line, Entry>> all(lines_.begin(), lines_.end());
    const auto end = all.begin() + static_cast<ptrdiff_t>(count);
    std::ranges::nth_element(all, end, std::greater(),
                             [](const auto& each) { return std::pair(each.second.score, each.first); });
    lines_.clear();
    std::for_each(all.begin(), end,
                  [&](const auto& each) { lines_[each.first] = {each.second.id, each.second.score / 2}; });
  }

  // kUnknown if it is not watched.
  uint64_t IdOf(Line line) const {
    const auto found = lines_.find(line);
    return found == lines_.end() ? kUnknown : found->second.id;
  }
  size_t capacity() const { return capacity_; }

 private:
  struct Entry {
    uint64_t id;
    uint64_t score;
  };

  size_t capacity_;
  uint64_t next_id_;
  absl::flat_hash_map<Line, Entry> lines_;
};

}  // namespace memd
