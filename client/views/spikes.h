// Finds the stretches of a timeline whose cost is far above the usual, and the workload that each is due to.

#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "client/views/breakdown.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

struct TimeSlice {
  // Its cost, or that of a part of it, for each second. `whole` decides whether cost is latency.
  double RateOf(const Measures& part, const Measures& whole) const;

  v1::Summary summary;
  Measures total;
  std::map<std::string, Measures> workloads;
  Breakdown parts;
};

struct Spike {
  size_t first_slice;
  size_t last_slice;
  size_t peak_slice;
  double usual_rate;  // The median over all slices.
  double peak_rate;
  std::string workload;    // The one that rose most above its own median.
  double percent_of_rise;  // That workload's part of the rise.
};

// The largest first. A slice is in a spike if its rate is over twice the median, by more than sampling noise.
std::vector<Spike> FindSpikes(std::span<const TimeSlice> slices, const Measures& whole, size_t limit);

}  // namespace memd
