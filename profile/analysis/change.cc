#include "profile/analysis/change.h"

#include <cmath>
#include <numeric>
#include <vector>

namespace memd {
namespace {

constexpr size_t kLeastSlices = 3;

struct Side {
  LevelSums part;
  double all_loads;
};

// The change, and its two causes.
using Causes = std::array<double, 3>;

// A level's cost is its share times its latency, and the change of a product splits evenly between its factors.
Causes CausesOf(const Side& before, const Side& after) {
  double from_mix = 0;
  double from_speed = 0;
  for (size_t level = 0; level < LevelSums::kLevels; ++level) {
    const double loads_before = before.part.loads[level];
    const double loads_after = after.part.loads[level];
    if (loads_before <= 0 && loads_after <= 0) continue;
    // A level that only one side has is all a matter of the mix.
    const double mean_before =
        loads_before > 0 ? before.part.cycles[level] / loads_before : after.part.cycles[level] / loads_after;
    const double mean_after = loads_after > 0 ? after.part.cycles[level] / loads_after : mean_before;
    const double share_before = loads_before / before.all_loads;
    const double share_after = loads_after / after.all_loads;
    from_mix += (share_after - share_before) * (mean_before + mean_after) / 2;
    from_speed += (share_before + share_after) / 2 * (mean_after - mean_before);
  }
  return {from_mix + from_speed, from_mix, from_speed};
}

// The jackknife: from how the result moves as each slice in turn is left out.
template <typename Evaluate>
Causes VariancesOf(const Side& side, const SlicedSums& part, const SlicedSums& whole, Evaluate evaluate) {
  std::vector<Causes> results;
  for (const auto& [slice, sums] : whole) {
    Side less{side.part, side.all_loads - sums.all_loads()};
    if (const auto own = part.find(slice); own != part.end()) less.part.Add(own->second, -1);
    results.push_back(evaluate(less));
  }
  const auto count = static_cast<double>(results.size());
  Causes variances{};
  for (size_t i = 0; i < variances.size(); ++i) {
    double mean = 0;
    for (const Causes& result : results) mean += result[i] / count;
    for (const Causes& result : results) variances[i] += (result[i] - mean) * (result[i] - mean) * (count - 1) / count;
  }
  return variances;
}

// The 97.5th percentile of Student's distribution, by its expansion around the normal one's.
double StudentLimit(double freedom) {
  return 1.96 + (2.3723 + (2.8225 + (2.5558 + 1.5895 / freedom) / freedom) / freedom) / freedom;
}

double CyclesPerLoad(const Side& side) {
  return std::accumulate(side.part.cycles.begin(), side.part.cycles.end(), 0.0) / side.all_loads;
}

}  // namespace

double LevelSums::all_loads() const { return std::accumulate(loads.begin(), loads.end(), 0.0); }

LevelSums& LevelSums::Add(const LevelSums& other, double factor) {
  for (size_t level = 0; level < kLevels; ++level) {
    loads[level] += factor * other.loads[level];
    cycles[level] += factor * other.cycles[level];
  }
  return *this;
}

LevelSums SumOf(const SlicedSums& slices) {
  LevelSums sum;
  for (const auto& [slice, sums] : slices) sum.Add(sums);
  return sum;
}

Split SplitChange(const SlicedSums& part_before, const SlicedSums& whole_before, const SlicedSums& part_after,
                  const SlicedSums& whole_after) {
  const Side before{SumOf(part_before), SumOf(whole_before).all_loads()};
  const Side after{SumOf(part_after), SumOf(whole_after).all_loads()};
  const Causes causes = CausesOf(before, after);
  Split split{CyclesPerLoad(before), CyclesPerLoad(after), {causes[0], {}}, {causes[1], {}}, {causes[2], {}}};
  if (whole_before.size() < kLeastSlices || whole_after.size() < kLeastSlices) return split;

  const Causes first =
      VariancesOf(before, part_before, whole_before, [&](const Side& less) { return CausesOf(less, after); });
  const Causes second =
      VariancesOf(after, part_after, whole_after, [&](const Side& less) { return CausesOf(before, less); });
  const std::array estimates = {&split.change, &split.from_mix, &split.from_speed};
  for (size_t i = 0; i < estimates.size(); ++i) {
    const double variance = first[i] + second[i];
    // Welch's degrees of freedom.
    const double spread = first[i] * first[i] / static_cast<double>(whole_before.size() - 1) +
                          second[i] * second[i] / static_cast<double>(whole_after.size() - 1);
    constexpr double kRounding = 1e-9;
    estimates[i]->margin =
        kRounding + (spread == 0 ? 0 : StudentLimit(variance * variance / spread) * std::sqrt(variance));
  }
  return split;
}

}  // namespace memd
