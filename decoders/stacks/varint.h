// The numbers of variable length (LEB128) in unwinding tables.

#pragma once

#include <cstdint>

#include "base/byte_reader.h"

namespace memd::stacks {

// With `is_signed`, the result is in two's complement. Bits beyond the 64th are dropped.
inline uint64_t ReadVarint(ByteReader& in, bool is_signed = false) {
  constexpr uint8_t kGoesOn = 0x80, kSign = 0x40;
  uint64_t value = 0;
  for (int shift = 7; shift <= 70; shift += 7) {
    const uint8_t byte = in.U8();
    value |= static_cast<uint64_t>(byte & ~kGoesOn) << (shift - 7);
    if ((byte & kGoesOn) != 0) continue;
    return is_signed && (byte & kSign) != 0 && shift < 64 ? value | ~uint64_t{0} << shift : value;
  }
  return value;
}

}  // namespace memd::stacks
