// The arithmetic of a diff: how cycles per load changed, why, and how sure that is.

#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "absl/container/btree_map.h"
#include "profile/analysis/mix.h"

namespace memd {

// Estimated loads and their cycles, for each place of a Mix and for an unknown one.
struct LevelSums {
  static constexpr size_t kLevels = Mix::kPlaceCount + 1;

  double all_loads() const;
  LevelSums& Add(const LevelSums& other, double factor = 1);

  std::array<double, kLevels> loads{};
  std::array<double, kLevels> cycles{};
};

// A part of one side's loads, by the index of the slice of time.
using SlicedSums = absl::btree_map<size_t, LevelSums>;

LevelSums SumOf(const SlicedSums& slices);

struct Difference {
  double value = 0;
  std::optional<double> margin;  // Half of the 95% confidence interval.

  bool IsSignificant() const { return margin && (value > *margin || -value > *margin); }
};

struct Split {
  double before = 0;
  double after = 0;
  Difference change;
  Difference from_mix;
  Difference from_speed;
};

// What the part adds to the cycles of all loads, per load. A whole has every slice that has loads. Margins need three
// slices on each side.
Split SplitChange(const SlicedSums& part_before, const SlicedSums& whole_before, const SlicedSums& part_after,
                  const SlicedSums& whole_after);

}  // namespace memd
