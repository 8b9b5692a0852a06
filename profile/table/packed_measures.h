// Measures as the small numbers that a stored table holds. `v1::Table` says what each means.

#pragma once

#include <array>
#include <cstdint>

#include "profile/schema/measures.h"
#include "proto/window.pb.h"

namespace memd {

inline constexpr int kFirstMeasureField = v1::Table::kSamplesFieldNumber;
inline constexpr int kLastMeasureField = v1::Table::kTimedCyclesCovarianceFieldNumber;

// The varints of one row, by field number from the first on.
using PackedMeasures = std::array<uint64_t, kLastMeasureField - kFirstMeasureField + 1>;

// Stages are rounded to whole cycles, and variances to half a percent. All else is exact.
PackedMeasures PackMeasures(const Measures& measures);
// The numbers may come from anywhere, and from version 1.
Measures UnpackMeasures(const PackedMeasures& packed);

}  // namespace memd
