#include "decoders/spe/packet.h"

#include <algorithm>

#include "base/bits.h"

namespace memd::spe {
namespace {

using Kind = Packet::Kind;

struct Header {
  uint8_t mask;
  uint8_t value;

  constexpr bool Matches(uint8_t byte) const { return (byte & mask) == value; }
};

constexpr Header kPadding{0xFF, 0x00};
constexpr Header kEnd{0xFF, 0x01};
constexpr Header kTimestamp{0xFF, 0x71};
constexpr Header kEvents{0xCF, 0x42};
constexpr Header kSource{0xCF, 0x43};
constexpr Header kContext{0xFC, 0x64};
constexpr Header kOperation{0xFC, 0x48};
constexpr Header kAddress{0xF8, 0xB0};
constexpr Header kCounter{0xF8, 0x98};
constexpr Header kExtended{0xFC, 0x20};

constexpr uint8_t kReservedOperationClass = 0x4B;

// Fields of a header: the logarithm of the payload's size, and the low bits of an address's or a counter's index. An
// extended header has the high bits of that index, or the logarithm of an alignment less one.
constexpr BitField kLogSize{4, 2}, kLowIndex{0, 3}, kExtension{0, 2};
constexpr uint8_t kExtendedHeaderSize = 2;
// How much of these payloads is kept. The rest holds nothing that is decoded.
constexpr uint8_t kEventBytes = 4, kSourceBytes = 2;

uint8_t PayloadSize(uint8_t header) { return 1 << kLogSize.Get(header); }

Packet WithField(Field field, uint8_t header, uint8_t kept_bytes = sizeof(uint64_t), uint8_t header_size = 1) {
  const uint8_t payload = PayloadSize(header);
  return {Kind::kField, static_cast<uint8_t>(header_size + payload),
          header_size,  field,
          header_size,  std::min(payload, kept_bytes)};
}

// An address or a counter. An extended header supplies the high bits of the index.
Packet Indexed(uint8_t header, int high_index, uint8_t header_size) {
  if (!kAddress.Matches(header) && !kCounter.Matches(header)) return {Kind::kInvalid};
  const bool address = kAddress.Matches(header);
  const int field = static_cast<int>(address ? Field::kPc : Field::kTotalLatency) + (high_index << kLowIndex.bits) +
                    static_cast<int>(kLowIndex.Get(header));
  if (field > static_cast<int>(address ? Field::kPreviousTarget : Field::kTranslationLatency)) {
    return {Kind::kIgnored, static_cast<uint8_t>(header_size + PayloadSize(header)), header_size};
  }
  return WithField(static_cast<Field>(field), header, sizeof(uint64_t), header_size);
}

Packet Describe(Bytes bytes, uint64_t position) {
  const uint8_t header = bytes[0];
  if (kPadding.Matches(header)) return {Kind::kPadding};
  if (kEnd.Matches(header)) return {Kind::kEnd};
  if (kTimestamp.Matches(header)) return WithField(Field::kTimestamp, header);
  if (kEvents.Matches(header)) return WithField(Field::kEvents, header, kEventBytes);
  if (kSource.Matches(header)) return WithField(Field::kSource, header, kSourceBytes);
  if (kContext.Matches(header)) return WithField(Field::kContext, header);
  if (header == kReservedOperationClass) return {Kind::kInvalid};
  // The header holds the class and the one byte of payload the details, so the value is both.
  if (kOperation.Matches(header)) return {Kind::kField, 2, 1, Field::kOperation, 0, 2};
  if (!kExtended.Matches(header)) return Indexed(header, 0, 1);

  if (bytes.size() < kExtendedHeaderSize) return {Kind::kIncomplete};
  if (bytes[1] != 0) return Indexed(bytes[1], static_cast<int>(kExtension.Get(header)), kExtendedHeaderSize);
  const uint64_t alignment = uint64_t{2} << kExtension.Get(header);
  return {Kind::kAlignment, static_cast<uint8_t>(alignment - position % alignment)};
}

}  // namespace

uint64_t Packet::Value(const uint8_t* packet) const {
  uint64_t value = 0;
  for (int i = value_size - 1; i >= 0; --i) value = value << 8 | packet[value_offset + i];
  return value;
}

Packet ReadPacket(Bytes bytes, uint64_t position) {
  const Packet packet = Describe(bytes, position);
  return packet.size <= bytes.size() ? packet : Packet{Kind::kIncomplete};
}

}  // namespace memd::spe
