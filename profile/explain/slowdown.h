// Whether a workload's memory accesses cost more on one side of a comparison, whether the sides are times, files or
// hosts.

#pragma once

#include <optional>
#include <string>

#include "profile/explain/activity.h"
#include "profile/explain/finding.h"

namespace memd {

// With fewer samples, a mean latency is a matter of chance. One slice of time is only a part of the evidence.
inline constexpr uint64_t kLeastSamplesToCompare = 100, kLeastSamplesInSlice = 10;

inline constexpr absl::string_view kSlowMemoryAdvice =
    "Look at the host rather than the code: at neighbours that use up memory bandwidth, and at the memory's speed and "
    "power settings.";

// What accesses cost however busy the workload is: cycles per load, or for the timer the percentage of CPU time that
// goes to cache misses. Nothing for page faults, and nothing if there are too few samples.
std::optional<Estimate> IntensityOf(const Activity& activity, const v1::Abilities& abilities,
                                    uint64_t least_samples = kLeastSamplesToCompare);
// The accesses whose cost that measures.
const Measures& SlowedPart(const Activity& activity, const v1::Abilities& abilities);

struct Slowdown {
  // Nothing unless the rise is large enough to act on, and beyond the sampling error.
  static std::optional<Slowdown> Between(const Activity& before, const Activity& after, const v1::Abilities& abilities);

  // What it adds to the cost of `slowed`, as a share of `total`.
  Cost AddedCost(const Measures& slowed, const Measures& total) const;
  // A sentence. `other_side` is such as "before" or "on db-17".
  std::string Text(absl::string_view other_side) const;

  double before = 0;
  double after = 0;
  double margin = 0;  // Of the difference.
  bool is_cpu_time = false;
  // Memory itself got slower, as when a neighbour uses it up. Otherwise more loads reach it.
  bool is_slower_memory = false;
};

}  // namespace memd
