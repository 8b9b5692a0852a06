#include "profile/table/thinning.h"

#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/bits.h"
#include "base/hot.h"

namespace memd {
namespace {

uint64_t Mixed(uint64_t hash, uint64_t word) { return (std::rotl(hash, 32) ^ word) * kHashMultiplier; }

struct Weighing {
  std::vector<float> importances;  // They add up to 3 at most.
  // From the table's sums, so that the same table is thinned alike each time, and any other independently.
  uint32_t seed;
};

// Latency and accesses each have a third of the rows, in proportion: shares need the first, and means and rates the
// second. Classes divide the last third by the square roots of their sizes.
Weighing Weigh(const RowTable& rows, std::span<const uint64_t> class_mask) {
  Measures total;
  uint64_t seed = 0;
  std::vector<uint64_t> classes(rows.size());
  absl::flat_hash_map<uint64_t, double> class_accesses;
  for (size_t row = 0; row < rows.size(); ++row) {
    const Measures own = rows.measures(row);
    total += own;
    seed = Mixed(seed, own.scaled_weight + own.accesses + (rows.key_words() == 0 ? 0 : *rows.key(row)));
    for (size_t word = 0; word < class_mask.size(); ++word)
      classes[row] = Mixed(classes[row], rows.key(row)[word] & class_mask[word]);
    class_accesses[classes[row]] += static_cast<double>(own.accesses) + 1;
  }
  double roots = 0;
  for (auto& [id, accesses] : class_accesses) roots += accesses = std::sqrt(accesses);

  Weighing weighing{std::vector<float>(rows.size()), static_cast<uint32_t>(seed >> 32)};
  const double per_cycle = 1 / (static_cast<double>(total.scaled_weight) + 1);
  const double per_access = 1 / static_cast<double>(total.accesses + rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    const Measures own = rows.measures(row);
    const double accesses = static_cast<double>(own.accesses) + 1;  // No row may be without a chance.
    weighing.importances[row] =
        static_cast<float>(static_cast<double>(own.scaled_weight) * per_cycle +
                           accesses * (per_access + 1 / (roots * class_accesses[classes[row]])));
  }
  return weighing;
}

MEMD_HOT size_t ExpectedRows(std::span<const float> importances, float threshold) {
  constexpr int kFractionBits = 16;  // A sum of whole numbers is vectorized, and one of floats is not.
  uint64_t sum = 0;
  for (const float importance : importances) {
    sum += static_cast<int32_t>((1 << kFractionBits) /
                                static_cast<float>(static_cast<int32_t>(StrideFor(importance, threshold))));
  }
  return sum >> kFractionBits;
}

// The lowest at which about `max_rows` are expected to stay, to within a few percent.
float ThresholdFor(std::span<const float> importances, size_t max_rows) {
  constexpr int kBisections = 9;
  constexpr float kRange = 1 << 24;               // A few rows may have nearly all the importance.
  float high = 6 / static_cast<float>(max_rows);  // Each chance is at most 1.5 importances over the threshold.
  float low = high / kRange;
  for (int i = 0; i < kBisections; ++i) {
    const float middle = std::sqrt(low * high);
    (ExpectedRows(importances, middle) > max_rows ? low : high) = middle;
  }
  return high;
}

}  // namespace

void Thin(RowTable& rows, size_t max_rows, std::span<const uint64_t> class_mask) {
  max_rows = std::max<size_t>(max_rows, 1);
  if (rows.size() <= max_rows) return;
  const auto [importances, seed] = Weigh(rows, class_mask);
  const float threshold = ThresholdFor(importances, max_rows);
  const RowTable all = std::exchange(rows, RowTable(rows.key_words()));
  rows.Reserve(max_rows);
  for (size_t row = 0; row < all.size(); ++row) {
    const uint32_t stride = StrideFor(importances[row], threshold);
    if (!IsDrawn(stride, seed + row)) continue;
    Measures kept = all.measures(row);
    kept.ScaleUp(stride);
    rows.Add({all.key(row), all.key_words()}, {&kept, 1});
  }
}

}  // namespace memd
