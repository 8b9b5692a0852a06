// The rings that the kernel shares with a reader, as views over memory that someone else owns.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/byte_reader.h"
#include "decoders/spe/time_conversion.h"

namespace memd::perf {

// The first page of an event's mapping.
struct ControlPage {
  static constexpr uint64_t kHasTimeZero = Bit(4), kHasShortCounter = Bit(5);

  std::array<uint32_t, 2> versions;
  uint32_t sequence;  // Odd, or changed, while the kernel updates the time fields.
  std::array<uint32_t, 7> counter_state;
  uint64_t capabilities;
  uint16_t counter_width;
  uint16_t time_shift;
  uint32_t time_multiplier;
  uint64_t time_offset;
  uint64_t time_zero;
  uint64_t size;
  uint64_t time_cycles;
  uint64_t time_mask;
  std::array<uint64_t, 116> reserved;  // Up to byte 1024.
  uint64_t data_head, data_tail, data_offset, data_size;
  uint64_t aux_head, aux_tail, aux_offset, aux_size;
};
static_assert(offsetof(ControlPage, time_cycles) == 80 && offsetof(ControlPage, data_head) == 1024);

// Gives nothing if the perf clock is not a plain function of the timer.
std::optional<spe::TimeConversion> ReadTimeConversion(ControlPage& page);

// The kernel moves the head and the reader the tail. Both count bytes for ever, and may wrap around 2^64.
class Ring {
 public:
  // Bytes between the tail and the head: those up to the end of the ring, and those from its start.
  struct Unread {
    uint64_t position;
    Bytes first;
    Bytes second;

    size_t size() const { return first.size() + second.size(); }
  };

  // The size of `data` is a power of two.
  Ring(uint64_t& head, uint64_t& tail, Bytes data) : head_(head), tail_(tail), data_(data), taken_(tail) {}

  // What has been written since the last call. It stays in place until Release().
  Unread Take();

  // The same for a ring of records, as runs of whole ones. The one that wraps is copied, and valid until the next call.
  std::array<Bytes, 3> TakeRecords();

  // Lets the kernel overwrite what was taken.
  void Release();

  // Whether the kernel may have run out of room since the last Release().
  bool IsNearlyFull() const;

 private:
  uint64_t& head_;
  uint64_t& tail_;
  const Bytes data_;
  uint64_t taken_;
  std::vector<uint8_t> wrapped_;
};

}  // namespace memd::perf
