// Bit fields within a 64-bit word.

#pragma once

#include <cstdint>

namespace memd {

constexpr uint64_t Bit(int index) { return uint64_t{1} << index; }
constexpr uint64_t LowBits(int count) { return count >= 64 ? ~uint64_t{0} : Bit(count) - 1; }

struct BitField {
  int shift = 0;
  int bits = 64;

  constexpr uint64_t mask() const { return LowBits(bits) << shift; }
  constexpr uint64_t Get(uint64_t word) const { return (word >> shift) & LowBits(bits); }
  template <typename T>
  constexpr uint64_t Put(T value) const {
    return (static_cast<uint64_t>(value) & LowBits(bits)) << shift;
  }
};

// Multiplying by this carries every bit of a word into the top bits of the product (Fibonacci hashing).
inline constexpr uint64_t kHashMultiplier = 0x9E3779B97F4A7C15;

}  // namespace memd
