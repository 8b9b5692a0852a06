// The edges of latency histograms. They are fixed, so that CPUs, windows and hosts add up exactly: one bucket for each
// value below 16, and then eight for each power of two.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace memd {

constexpr uint64_t LatencyBucket(uint64_t cycles) {
  const int shift = std::max(static_cast<int>(std::bit_width(cycles)) - 4, 0);
  return uint64_t{8} * shift + (cycles >> shift);
}

// The least latency in `bucket`.
constexpr uint64_t LatencyBucketStart(uint64_t bucket) {
  return bucket < 8 ? bucket : (8 + bucket % 8) << (bucket / 8 - 1);
}

}  // namespace memd
