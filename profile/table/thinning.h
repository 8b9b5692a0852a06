// The one way to keep less: threshold sampling. Something is kept with a chance in proportion to its importance, or for
// certain above a threshold, and what is kept is scaled up. So costly rows stay exact, and a sum under any filter stays
// unbiased.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "profile/table/row_table.h"

namespace memd {

inline constexpr int32_t kLongestStride = 1 << 15;  // Two of them multiplied still fit.

// Something is kept with one chance in its stride. A whole number keeps every sum whole when it is scaled up.
inline uint32_t StrideFor(float importance, float threshold) {
  // Adding to the divisor bounds the quotient without a comparison of floats, which would not be vectorized.
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is positive.
  const auto stride = static_cast<int32_t>(threshold / (importance + threshold / kLongestStride) + 0.5F);
  return std::max(stride, 1);
}

// The draw with this number from a sequence that never repeats. It has no state, so loops over it are vectorized.
// `stride` is at most what StrideFor() gives.
inline bool IsDrawn(uint32_t stride, uint32_t draw) {
  // The finalizer of MurmurHash3.
  draw = (draw ^ draw >> 16) * 0x85EBCA6B;
  draw = (draw ^ draw >> 13) * 0xC2B2AE35;
  draw ^= draw >> 16;
  // Whether draw * stride < 2^32. It is worked out in halves, since a test for overflow would not be vectorized.
  return (draw >> 16) * stride + ((draw & 0xFFFF) * stride >> 16) <= 0xFFFF;
}

// Keeps about `max_rows`. A row is important for its latency, for its accesses, and for being of a rare class, such as
// a TLB miss. `class_mask` has the bits of each word of a key that tell classes apart; it may be empty.
void Thin(RowTable& rows, size_t max_rows, std::span<const uint64_t> class_mask = {});

}  // namespace memd
