// The general SPE parser: any packets in any order, in pieces of any size.

#pragma once

#include <array>
#include <cstdint>

#include "base/byte_reader.h"
#include "decoders/sample_batch.h"
#include "decoders/spe/packet.h"

namespace memd::spe {

// A record's fields as the hardware wrote them; kUnknown where it has no such packet.
class Record {
 public:
  Record() { values_.fill(kUnknown); }

  uint64_t& operator[](Field field) { return values_[static_cast<size_t>(field)]; }
  uint64_t operator[](Field field) const { return values_[static_cast<size_t>(field)]; }
  bool operator==(const Record&) const = default;

 private:
  std::array<uint64_t, kFieldCount> values_;
};

// Parses one stream.
//
// SPE has no start marker or checksum. A record counts as whole if it has a PC, no invalid packet and no packet twice,
// and ends in an End or Timestamp packet. Anything else is dropped through the next such end.
class Parser {
 public:
  // Consumes `bytes` through the next whole record, or else all of them. Returns whether it filled `record`.
  bool Next(Bytes& bytes, Record& record);

  // Drops the record in progress, because the stream breaks off here.
  void Interrupt();

  // Says that the next byte lies `position` bytes into the stream, which only alignment packets depend on.
  void Seek(uint64_t position) { position_ = position - carried_; }

  // Between records, a caller may consume whole records and padding by other means, and report that to Skip().
  bool between_records() const { return seen_ == 0 && carried_ == 0 && !damaged_; }
  void Skip(size_t size, bool had_records) {
    position_ += size;
    after_damage_ &= !had_records;
  }

  // How many records were dropped since the last call.
  uint64_t TakeMalformed();

 private:
  // Returns whether the packet completes a whole record.
  bool Accept(const Packet& packet, const uint8_t* bytes);
  // Ends the record in progress, and returns whether it was whole.
  bool Close();

  Record record_;
  uint32_t seen_ = 0;  // A bit for each field in `record_`.
  bool damaged_ = false;
  bool after_damage_ = false;                    // No whole record since the last dropped one.
  std::array<uint8_t, kMaxPacketSize> carry_{};  // The start of a packet that was cut off.
  uint8_t carried_ = 0;
  uint64_t position_ = 0;  // Of the next packet.
  uint64_t malformed_ = 0;
};

}  // namespace memd::spe
