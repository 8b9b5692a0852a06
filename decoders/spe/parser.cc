#include "decoders/spe/parser.h"

#include <algorithm>
#include <utility>

namespace memd::spe {
namespace {

constexpr uint32_t BitOf(Field field) { return 1U << static_cast<int>(field); }

}  // namespace

bool Parser::Next(Bytes& bytes, Record& record) {
  while (!bytes.empty()) {
    // A packet that was cut off grows by a byte at a time, so that none is taken from the packet after it.
    const bool carrying = carried_ > 0;
    if (carrying) carry_[carried_] = bytes[0];
    const Bytes view = carrying ? Bytes(carry_).first(carried_ + 1) : bytes;
    const Packet packet = ReadPacket(view, position_);
    if (packet.kind == Packet::Kind::kIncomplete) {
      if (!carrying) std::ranges::copy(view, carry_.begin());
      bytes = bytes.subspan(view.size() - carried_);
      carried_ = static_cast<uint8_t>(view.size());
      continue;
    }
    bytes = bytes.subspan(packet.size - std::exchange(carried_, 0));
    position_ += packet.size;
    if (Accept(packet, view.data())) {
      record = std::exchange(record_, {});
      return true;
    }
  }
  return false;
}

bool Parser::Accept(const Packet& packet, const uint8_t* bytes) {
  damaged_ |= packet.kind == Packet::Kind::kInvalid;
  if (packet.kind == Packet::Kind::kField) {
    // A record may hold the context of two exception levels; any other repeat means that two records ran together.
    damaged_ |= (seen_ & BitOf(packet.field) & ~BitOf(Field::kContext)) != 0;
    seen_ |= BitOf(packet.field);
    record_[packet.field] = packet.Value(bytes);
  }
  return packet.EndsRecord() && Close();
}

bool Parser::Close() {
  const bool has_pc = (std::exchange(seen_, 0) & BitOf(Field::kPc)) != 0;
  const bool whole = !std::exchange(damaged_, false) && has_pc;
  if (!whole) {
    // Payload bytes of a damaged record can pass for an End packet. What follows them is not a second record.
    if (has_pc || !after_damage_) ++malformed_;
    record_ = {};
  }
  after_damage_ = !whole;
  return whole;
}

void Parser::Interrupt() {
  if (!between_records()) {
    damaged_ = true;
    Close();
  }
  position_ += std::exchange(carried_, 0);
  after_damage_ = false;
}

uint64_t Parser::TakeMalformed() { return std::exchange(malformed_, 0); }

}  // namespace memd::spe
