// The few mappings that one task's samples keep hitting.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/inlined_vector.h"
#include "daemon/host/timeline.h"
#include "decoders/sample_batch.h"

namespace memd {

// Samples jump between libraries at random, so no search branches on an address.
class RangeCache {
 public:
  // An address in `addresses` is at `location` plus, under `offset_mask`, its distance from their start.
  struct Range {
    Interval addresses;
    uint64_t location;
    uint64_t offset_mask;
    uint64_t origin = kUnknown;  // The address of offset 0, whether or not `location` has offsets.
    bool shared = false;

    uint64_t Locate(uint64_t address) const { return location + ((address - addresses.begin) & offset_mask); }
  };

  // What LocateAll() gives for an address in no range.
  static constexpr uint64_t kNotCached = kUnknown - 1;

  const Range* Find(uint64_t address, uint64_t time_ns) const {
    const Range* const range = LastFrom(address);
    return range->addresses.Contains(address) && valid_.Contains(time_ns) ? range : nullptr;
  }
  // For samples whose times are all valid(). It compares a vector of addresses with each range in turn, which is
  // quicker than a search for each where IsWorthLocatingAll().
  void LocateAll(std::span<const uint64_t> addresses, uint64_t* locations) const;
  bool IsWorthLocatingAll(size_t samples) const { return ranges_.size() <= kMostCompared && samples >= ranges_.size(); }

  // `range` holds at `time_ns`, and throughout `valid`.
  void Add(const Range& range, Interval valid, uint64_t time_ns);
  void Clear();

  Interval valid() const { return valid_; }

 private:
  // Most programs run code from fewer mappings than the first.
  static constexpr size_t kInlineRanges = 8, kMostCompared = 12, kMaxRanges = 32;
  // It is always the last range, so that a sample without an address needs no branch either.
  static constexpr Range kUnknownAddress{{kUnknown, 0}, kUnknown, 0, kUnknown, false};

  // The last range that begins at or below `address`, or else the first.
  const Range* LastFrom(uint64_t address) const {
    const Range* range = ranges_.data();
    for (size_t count = ranges_.size(); count > 1; count -= count / 2)
      range += count / 2 & -size_t{range[count / 2].addresses.begin <= address};
    return range;
  }

  Interval valid_;
  absl::InlinedVector<Range, kInlineRanges> ranges_ = {kUnknownAddress};  // By their first address.
};

}  // namespace memd
