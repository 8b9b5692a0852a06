#include "profile/explain/slowdown.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace memd {
namespace {

// Real programs vary by some percent from minute to minute and from host to host.
constexpr double kLeastRise = 0.15;
// For the timer, in percent of the workload's CPU time: a rise from 2% to 3% is large but harmless.
constexpr double kLeastCpuTimeRise = 10;

bool IsCpuTime(const v1::Abilities& abilities) { return abilities.cost() == v1::Abilities::COST_CPU_TIME; }

}  // namespace

std::optional<Estimate> IntensityOf(const Activity& activity, const v1::Abilities& abilities, uint64_t least_samples) {
  if (activity.all.kept_samples() < least_samples) return std::nullopt;
  if (IsCpuTime(abilities)) return activity.misses.AccessShare(activity.all);
  if (activity.loads.scaled_weight == 0) return std::nullopt;
  return activity.loads.CyclesPerAccess(activity.loads.scaled_weight);
}

const Measures& SlowedPart(const Activity& activity, const v1::Abilities& abilities) {
  return IsCpuTime(abilities) ? activity.misses : activity.loads;
}

std::optional<Slowdown> Slowdown::Between(const Activity& before, const Activity& after,
                                          const v1::Abilities& abilities) {
  const std::optional<Estimate> first = IntensityOf(before, abilities);
  const std::optional<Estimate> second = IntensityOf(after, abilities);
  if (!first || !second) return std::nullopt;
  Slowdown slowdown{first->value, second->value, std::hypot(first->margin, second->margin), IsCpuTime(abilities)};
  // Many workloads and stretches of time are compared, so a 95% margin alone would often be passed by chance.
  const double least =
      std::max({kLeastRise * first->value, 1.5 * slowdown.margin, slowdown.is_cpu_time ? kLeastCpuTimeRise : 0});
  if (second->value - first->value < least) return std::nullopt;
  if (slowdown.is_cpu_time) return slowdown;
  const SlicedSums old_levels = {{0, before.levels}};
  const SlicedSums new_levels = {{0, after.levels}};
  const Split split = SplitChange(old_levels, old_levels, new_levels, new_levels);
  slowdown.is_slower_memory = split.from_speed.value > split.from_mix.value;
  return slowdown;
}

Cost Slowdown::AddedCost(const Measures& slowed, const Measures& total) const {
  const double share = slowed.CostShare(total).value;
  return {{share * (after - before) / after, share * margin / after}, slowed.kept_samples()};
}

std::string Slowdown::Text(absl::string_view other_side) const {
  if (is_cpu_time)
    return absl::StrFormat("Cache misses take %.0f%% of the CPU time, against %.0f%% %s.", after, before, other_side);
  return absl::StrFormat("Loads take %.1f cycles, against %.1f %s, mostly because %s.", after, before, other_side,
                         is_slower_memory ? "memory answers more slowly" : "more of them miss the caches");
}

}  // namespace memd
