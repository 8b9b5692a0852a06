#include "daemon/pipeline/range_cache.h"

#include <algorithm>

#include "base/hot.h"

namespace memd {

MEMD_HOT void RangeCache::LocateAll(std::span<const uint64_t> addresses, uint64_t* __restrict locations) const {
  std::fill_n(locations, addresses.size(), kNotCached);
  for (const Range range : ranges_) {
    for (size_t i = 0; i < addresses.size(); ++i) {
      const uint64_t if_within = -uint64_t{range.addresses.Contains(addresses[i])};
      locations[i] = (range.Locate(addresses[i]) & if_within) | (locations[i] & ~if_within);
    }
  }
}

void RangeCache::Add(const Range& range, Interval valid, uint64_t time_ns) {
  if (ranges_.size() == kMaxRanges || !valid_.Contains(time_ns)) Clear();
  valid_.Narrow(valid);
  const auto begins_later = [&](const Range& each) { return each.addresses.begin > range.addresses.begin; };
  ranges_.insert(std::find_if(ranges_.begin(), ranges_.end() - 1, begins_later), range);
}

void RangeCache::Clear() {
  ranges_.assign(1, kUnknownAddress);
  valid_ = {};
}

}  // namespace memd
