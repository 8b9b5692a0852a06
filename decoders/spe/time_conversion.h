// Converts timer ticks, which SPE timestamps are, to the perf clock.

#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/bits.h"

namespace memd::spe {

// The kernel's parameters, from a ring's control page or a recording's TIME_CONV record.
struct TimeConversion {
  uint64_t shift = 0;  // Used modulo 64, since a damaged file may hold any number.
  uint64_t multiplier = 1;
  uint64_t zero_ns = 0;
  // A counter narrower than 64 bits is extended from this reading of it.
  uint64_t reference_ticks = 0;
  uint64_t tick_mask = ~uint64_t{0};

  // Keeps the reference near the present.
  void Advance(uint64_t elapsed_ns) {
    const double ticks =
        std::ldexp(static_cast<double>(static_cast<int64_t>(elapsed_ns)), static_cast<int>(shift % 64)) /
        static_cast<double>(std::max<uint64_t>(multiplier, 1));
    reference_ticks += static_cast<int64_t>(ticks);
  }

  uint64_t Nanoseconds(uint64_t ticks) const {
    // The nearest value to the reference, so that a record from before it does not land years ahead.
    const uint64_t half = tick_mask / 2;
    const uint64_t extended = reference_ticks + ((ticks - reference_ticks + half) & tick_mask) - half;
    const int bits = static_cast<int>(shift % 64);
    return zero_ns + (extended >> bits) * multiplier + (((extended & LowBits(bits)) * multiplier) >> bits);
  }
};

}  // namespace memd::spe
