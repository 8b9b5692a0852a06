// Ranges of addresses or offsets, each with a name.

#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "daemon/host/timeline.h"

namespace memd {

class NamedRanges {
 public:
  // Removes, whole, any that it overlaps.
  void Set(Interval range, std::string name) {
    if (range.begin >= range.end) return;
    for (auto old = ranges_.upper_bound(range.begin); old != ranges_.end() && old->second.begin < range.end;) {
      old = Erase(old);
    }
    bytes_ += kOverheadBytes + name.size();
    ranges_.emplace(range.end, Range{range.begin, next_age_++, std::move(name)});
  }

  // Null if there is none. Valid until the next change.
  const std::string* Find(uint64_t at) const {
    const auto found = ranges_.upper_bound(at);
    return found != ranges_.end() && found->second.begin <= at ? &found->second.name : nullptr;
  }

  // Keeps at most half, and of those the ones that were set last.
  void DropOlder() {
    const uint64_t least_age = next_age_ - ranges_.size() / 2;
    for (auto each = ranges_.begin(); each != ranges_.end();) {
      each = each->second.age < least_age ? Erase(each) : std::next(each);
    }
  }

  size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kOverheadBytes = 96;

  struct Range {
    uint64_t begin;
    uint64_t age;
    std::string name;
  };
  using Ranges = absl::btree_map<uint64_t, Range>;  // By their end.

  Ranges::iterator Erase(Ranges::iterator range) {
    bytes_ -= kOverheadBytes + range->second.name.size();
    return ranges_.erase(range);
  }

  Ranges ranges_;
  uint64_t next_age_ = 0;
  size_t bytes_ = 0;
};

}  // namespace memd
