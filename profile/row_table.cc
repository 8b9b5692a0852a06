#include "profile/row_table.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>

#include "decoders/bits.h"

namespace memd {
namespace {

// The rows whose cache misses overlap.
constexpr size_t kGroup = 256;
// A smaller table stays in the L2 cache, and prefetching it would be wasted work.
constexpr size_t kPrefetchAboveRows = 4096;

template <size_t kValue>
using Constant = std::integral_constant<size_t, kValue>;

template <typename Width>
uint64_t Hash(const uint64_t* key, Width width) {
  uint64_t hash = 0;
  for (size_t i = 0; i < width; ++i) hash = (std::rotl(hash, 32) ^ key[i] ^ (key[i] >> 29)) * kHashMultiplier;
  return hash;
}

template <typename Width>
bool Equal(const uint64_t* a, const uint64_t* b, Width width) {
  uint64_t difference = 0;
  for (size_t i = 0; i < width; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

// Rows are hit at random, so a large table spends much of its time on TLB misses.
void PreferHugePages(void* memory, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 4 * kHugePage) return;
  // The whole of malloc's mapping, or it would be split in two and realloc() could no longer move it.
  const size_t before = reinterpret_cast<uintptr_t>(memory) % getpagesize();
  madvise(static_cast<char*>(memory) - before, before + bytes, MADV_HUGEPAGE);
}

}  // namespace

void RowTable::Add(std::span<const uint64_t> keys, std::span<const Measures> measures) {
  Reserve(size_ + measures.size());
  for (size_t first = 0; first < measures.size(); first += kGroup) {
    const uint64_t* group_keys = keys.data() + first * width_;
    const std::span<const Measures> group = measures.subspan(first, std::min(kGroup, measures.size() - first));
    switch (width_) {
      case 1:
        AddRows(Constant<1>(), group_keys, group);
        break;
      case 2:
        AddRows(Constant<2>(), group_keys, group);
        break;
      case 3:
        AddRows(Constant<3>(), group_keys, group);
        break;
      case 4:
        AddRows(Constant<4>(), group_keys, group);
        break;
      default:
        AddRows(width_, group_keys, group);
    }
  }
}

template <typename Width>
void RowTable::AddRows(Width width, const uint64_t* keys, std::span<const Measures> measures) {
  uint32_t* const slots = slots_.data();
  const size_t slot_mask = slots_.size() - 1;
  std::array<uint32_t, kGroup> homes;
  for (size_t i = 0; i < measures.size(); ++i) homes[i] = Hash(keys + i * width, width) >> slot_shift_;
  if (size_ > kPrefetchAboveRows) {
    for (size_t i = 0; i < measures.size(); ++i) __builtin_prefetch(&slots[homes[i]]);
    for (size_t i = 0; i < measures.size(); ++i) {
      const uint32_t slot = slots[homes[i]];
      const Measures* row = At(slot - (slot != 0 ? 1 : 0), width);
      __builtin_prefetch(row);
      __builtin_prefetch(reinterpret_cast<const char*>(row) + RowBytes(width) - 1);
    }
  }

  for (size_t i = 0; i < measures.size(); ++i) {
    const uint64_t* key = keys + i * width;
    for (size_t slot = homes[i];; slot = (slot + 1) & slot_mask) {
      if (slots[slot] == 0) [[unlikely]] {
        auto* row = new (At(size_, width)) Measures(measures[i]);
        std::copy_n(key, size_t{width}, reinterpret_cast<uint64_t*>(row + 1));
        slots[slot] = static_cast<uint32_t>(++size_);
        break;
      }
      Measures* row = At(slots[slot] - 1, width);
      if (Equal(reinterpret_cast<const uint64_t*>(row + 1), key, width)) [[likely]] {
        *row += measures[i];
        break;
      }
    }
  }
}

void RowTable::Reserve(size_t rows) {
  if (rows <= capacity_) return;
  capacity_ = std::bit_ceil(rows);
  rows_.reset(std::realloc(rows_.release(), capacity_ * RowBytes(width_)));
  if (rows_ == nullptr) std::abort();
  slots_ = {};
  slots_.reserve(2 * capacity_);
  PreferHugePages(slots_.data(), 2 * capacity_ * sizeof(uint32_t));
  slots_.resize(2 * capacity_);
  PreferHugePages(rows_.get(), capacity_ * RowBytes(width_));
  slot_shift_ = 64 - std::countr_zero(slots_.size());
  for (size_t row = 0; row < size_; ++row) {
    size_t slot = Hash(key(row), width_) >> slot_shift_;
    while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = static_cast<uint32_t>(row + 1);
  }
}

}  // namespace memd
