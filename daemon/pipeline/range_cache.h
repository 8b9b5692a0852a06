// The few mappings that one task's samples keep hitting.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "daemon/host/timeline.h"
#include "decoders/sample_batch.h"

namespace memd {

// Samples jump between libraries at random, so the search has no branches to mispredict.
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

  RangeCache() {
    begins_.fill(kUnknown);
    ranges_.fill(kUnknownAddress);
    begins_[0] = 0;
    ranges_[0].addresses = {0, 0};
  }

  const Range* Find(uint64_t address, uint64_t time_ns) const {
    const Range& range = ranges_[IndexOf(address)];
    return range.addresses.Contains(address) && valid_.Contains(time_ns) ? &range : nullptr;
  }

  // `range` holds at `time_ns`, and throughout `valid`.
  void Add(const Range& range, Interval valid, uint64_t time_ns) {
    if (used_ == kSlots - 1 || !valid_.Contains(time_ns)) Clear();
    valid_.Narrow(valid);
    const size_t index = IndexOf(range.addresses.begin) + 1;
    std::copy_backward(&begins_[index], &begins_[used_], &begins_[used_] + 1);
    std::copy_backward(&ranges_[index], &ranges_[used_], &ranges_[used_] + 1);
    begins_[index] = range.addresses.begin;
    ranges_[index] = range;
    ++used_;
  }

  void Clear() {
    std::fill(&begins_[1], &begins_[used_], kUnknown);
    used_ = 1;
    valid_ = {};
  }

 private:
  static constexpr size_t kSlots = 32;
  // The last slot always holds this, so that a sample without an address needs no branch either.
  static constexpr Range kUnknownAddress{{kUnknown, 0}, kUnknown, 0, kUnknown, false};

  // The last slot that begins at or below `address`.
  size_t IndexOf(uint64_t address) const {
    size_t index = 0;
#pragma GCC unroll 8
    for (size_t step = kSlots / 2; step > 0; step /= 2) index += step * size_t{begins_[index + step] <= address};
    return index;
  }

  std::array<uint64_t, kSlots> begins_;  // Ascending.
  std::array<Range, kSlots> ranges_;
  size_t used_ = 1;  // The first slot is an empty range at 0.
  Interval valid_;
};

}  // namespace memd
