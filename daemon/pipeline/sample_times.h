// The times of a batch's samples, by the source's clock.

#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/host/timeline.h"

namespace memd {

struct SampleTimes {
  // Of at least one sample.
  static SampleTimes Of(const uint64_t* each, size_t count);

  bool AreWithin(Interval times) const { return times.Contains(first_ns) && times.Contains(last_ns); }

  const uint64_t* each;
  uint64_t first_ns;
  uint64_t last_ns;
};

}  // namespace memd
