// The tuned way to find SPE records. A core writes only a handful of packet sequences; once one is known, a record
// that repeats it is recognized by its header bytes alone, and its fields lie at known offsets.

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "base/byte_reader.h"
#include "decoders/sample_batch.h"
#include "decoders/spe/packet.h"

namespace memd::spe {

class Layout {
 public:
  // Where a field lies. A record that lacks the field gets all ones for it.
  struct Slot {
    uint64_t mask = 0;
    uint64_t fill = kUnknown;
    size_t offset = 0;

    bool operator==(const Slot&) const = default;
  };

  // Longer records are left to the general parser.
  static constexpr size_t kMaxSize = 128;
  // Matches() and Get() may read this far from a record's start, whatever its size.
  static constexpr size_t kReach = kMaxSize + 8;

  // The layout of the bytes that the general parser consumed for one whole record. There is none if they are too
  // many, depend on their position, or begin with a damaged record.
  static std::optional<Layout> Of(Bytes record);

  // For reading a `Record` in memory through Get().
  static Layout OfParsedRecord();

  bool Matches(const uint8_t* record) const {
    return Difference(record, 0) == 0 && (size_ <= kHalf || Difference(record, kHalf) == 0);
  }

  uint64_t Get(const uint8_t* record, Field field) const {
    const Slot& slot = slots_[static_cast<size_t>(field)];
    return (Load<uint64_t>(record + slot.offset, std::endian::little) & slot.mask) | slot.fill;
  }

  size_t size() const { return size_; }
  const Slot& slot(size_t field) const { return slots_[field]; }
  // A bit for each field that it has.
  uint64_t fields() const { return fields_; }

  // Whether a record of this layout can have `byte` at `offset`.
  bool Allows(size_t offset, uint8_t byte) const { return (byte & header_mask_[offset]) == headers_[offset]; }
  // Whether the byte at `offset` always tells the two layouts apart.
  bool DiffersAt(size_t offset, const Layout& other) const {
    return header_mask_[offset] != 0 && !other.Allows(offset, headers_[offset]);
  }

 private:
  static constexpr size_t kHalf = kMaxSize / 2;

  uint64_t Difference(const uint8_t* record, size_t from) const {
    uint64_t difference = 0;
    // Left as a loop, it is vectorized.
#pragma GCC unroll 1
    for (size_t at = from; at < from + kHalf; at += sizeof(uint64_t)) {
      const auto word = [at](const uint8_t* bytes) { return Load<uint64_t>(bytes + at, std::endian::native); };
      difference |= (word(record) & word(header_mask_.data())) ^ word(headers_.data());
    }
    return difference;
  }

  alignas(64) std::array<uint8_t, kMaxSize> header_mask_{};
  std::array<uint8_t, kMaxSize> headers_{};
  size_t size_ = 0;
  uint64_t fields_ = 0;
  std::array<Slot, kFieldCount> slots_;
};

// The layouts seen so far. Loads, stores and branches come in no predictable order, so finding a record's layout must
// not branch on it: a few probe bytes each rule layouts out through a table, which usually leaves one to check.
class LayoutSet {
 public:
  const Layout* Find(const uint8_t* record) const {
    const auto allowed = [&](size_t probe) { return allowed_[probe][record[probe_offsets_[probe]]]; };
    uint32_t candidates = allowed(0) & allowed(1);
    if (needs_all_probes_) candidates &= allowed(2) & allowed(3);
    for (; candidates != 0; candidates &= candidates - 1) {
      const Layout& layout = layouts_[std::countr_zero(candidates)];
      if (layout.Matches(record)) [[likely]] {
        return &layout;
      }
    }
    return nullptr;
  }

  // Takes note of a whole record that Find() did not know. Layouts that Find() returned stay valid.
  void Learn(Bytes record);

  // Starts afresh if the set is full of layouts that keep missing. Invalidates what Find() returned.
  void ForgetIfStale();

  // The size that all layouts share, or else 0.
  size_t common_size() const { return common_size_; }
  // Where the field lies in all layouts that have it, or null if they differ. A core writes its packets in a fixed
  // order, and so they mostly agree.
  const Layout::Slot* CommonSlot(Field field) const {
    const auto index = static_cast<size_t>(field);
    return (scattered_fields_ >> index & 1) != 0 ? nullptr : &common_slots_[index];
  }

 private:
  static constexpr size_t kCapacity = 32;
  static constexpr size_t kProbes = 4;

  void ChooseProbes();

  std::array<Layout, kCapacity> layouts_;
  size_t count_ = 0;
  size_t common_size_ = 0;
  size_t misses_while_full_ = 0;
  std::array<Layout::Slot, kFieldCount> common_slots_;
  uint64_t scattered_fields_ = 0;  // A bit for each.
  bool needs_all_probes_ = false;  // The first two do not tell all layouts apart.
  std::array<uint32_t, kProbes> probe_offsets_{};
  std::array<std::array<uint32_t, 256>, kProbes> allowed_{};  // By probe and byte, a bit for each layout.
};

}  // namespace memd::spe
