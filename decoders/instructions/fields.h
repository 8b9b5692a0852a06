// Reads the fields of an instruction.

#pragma once

#include <bit>
#include <cstdint>

#include "base/bits.h"
#include "base/byte_reader.h"

namespace memd::instructions {

// The low `bits` of `word`, as a signed number.
constexpr int64_t SignExtended(uint64_t word, int bits) {
  return static_cast<int64_t>(word << (64 - bits)) >> (64 - bits);
}

// An instruction of arm64 or POWER. Bit 0 is the least significant.
class Word {
 public:
  static constexpr uint32_t kBytes = 4;

  // `code` has at least kBytes.
  explicit Word(Bytes code) : bits_(Load<uint32_t>(code.data(), std::endian::little)) {}

  // Bits `high` down to `low`.
  int Field(int high, int low) const { return static_cast<int>((bits_ >> low) & LowBits(high - low + 1)); }
  int64_t Signed(int high, int low) const { return SignExtended(bits_ >> low, high - low + 1); }
  bool Has(int bit) const { return Field(bit, bit) != 0; }

  // The leading bits of an encoding as manuals draw it, such as "x011 010". An x stands for either value.
  struct Pattern {
    consteval Pattern(const char* text) {  // NOLINT(google-explicit-constructor)
      for (uint32_t bit = Bit(31); *text != '\0'; ++text) {
        if (*text == ' ') continue;
        if (*text != 'x') mask |= bit;
        if (*text == '1') value |= bit;
        bit >>= 1;
      }
    }
    uint32_t mask = 0;
    uint32_t value = 0;
  };
  bool Is(Pattern pattern) const { return (bits_ & pattern.mask) == pattern.value; }

 private:
  uint32_t bits_;
};

}  // namespace memd::instructions
