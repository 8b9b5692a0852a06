// The framing that all perf records share.

#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "base/byte_reader.h"
#include "decoders/perf/abi.h"

namespace memd::perf {

// A header has the type in 4 bytes, and then the flags and the size in 2 each.
inline constexpr size_t kHeaderSize = 8, kMiscOffset = 4, kSizeOffset = 6;
inline constexpr size_t kMaxRecordSize = 0xFFFF;

// The size that the header at `header` states.
inline size_t RecordSize(const uint8_t* header, std::endian order) {
  return Load<uint16_t>(header + kSizeOffset, order);
}

struct Record {
  RecordType type;
  uint16_t misc;
  Bytes body;

  size_t size() const { return kHeaderSize + body.size(); }
};

// Takes a record from the front of `bytes`, unless it is cut off or its size is impossible.
inline std::optional<Record> TakeRecord(Bytes& bytes, std::endian order) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const size_t size = RecordSize(bytes.data(), order);
  if (size < kHeaderSize || size > bytes.size()) return std::nullopt;
  const Record record{static_cast<RecordType>(Load<uint32_t>(bytes.data(), order)),
                      Load<uint16_t>(&bytes[kMiscOffset], order), bytes.subspan(kHeaderSize, size - kHeaderSize)};
  bytes = bytes.subspan(size);
  return record;
}

}  // namespace memd::perf
