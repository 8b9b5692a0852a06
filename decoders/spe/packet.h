// The packets of Arm's Statistical Profiling Extension (SPE).

#pragma once

#include <cstdint>

#include "base/byte_reader.h"

namespace memd::spe {

// The values that a record can hold.
enum class Field : uint8_t {
  // Address packets, in the order of their index. The top byte holds flags or a tag.
  kPc,
  kTarget,
  kAddress,
  kPhysical,
  kPreviousTarget,
  // Counter packets, in the order of their index.
  kTotalLatency,
  kIssueLatency,
  kTranslationLatency,
  kEvents,     // The low 32 bits; the rest is implementation defined.
  kSource,     // The low 16 bits.
  kOperation,  // The header, which holds the class, and above it the payload.
  kContext,
  kTimestamp,
};
inline constexpr size_t kFieldCount = static_cast<size_t>(Field::kTimestamp) + 1;

struct Packet {
  enum class Kind : uint8_t {
    kField,
    kIgnored,  // An address or counter with no architected meaning.
    kEnd,
    kPadding,
    kAlignment,
    kInvalid,
    kIncomplete,  // The bytes end within the packet.
  };

  Kind kind;
  uint8_t size = 1;
  uint8_t header_size = 1;
  // For kField: the value is `value_size` little-endian bytes, `value_offset` bytes into the packet.
  Field field = Field::kPc;
  uint8_t value_offset = 0;
  uint8_t value_size = 0;

  bool EndsRecord() const { return kind == Kind::kEnd || (kind == Kind::kField && field == Field::kTimestamp); }
  uint64_t Value(const uint8_t* packet) const;
};

// An alignment packet can be this long.
inline constexpr size_t kMaxPacketSize = 16;

// Reads the packet at the start of `bytes`, which is not empty and lies `position` bytes into its stream.
Packet ReadPacket(Bytes bytes, uint64_t position);

}  // namespace memd::spe
