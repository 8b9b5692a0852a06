#include "profile/table/row_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <type_traits>

#include "base/bits.h"
#include "base/check.h"
#include "base/hot.h"

namespace memd {
namespace {

// The rows whose cache misses overlap.
constexpr size_t kGroup = 256;
// A smaller table stays in the L2 cache, and prefetching it would be wasted work. Tables with extra sums are mostly a
// daemon's, which fills several at once while a busy host's samples stream through that cache.
constexpr size_t kPrefetchAboveRows = 4096, kPrefetchAboveRowsWithExtraSums = 512;
// A collision costs a mispredicted branch, which is worth many empty slots.
constexpr size_t kSlotsPerRow = 4;

bool IsWorthPrefetching(size_t rows, bool has_extra_sums) {
  return rows > (has_extra_sums ? kPrefetchAboveRowsWithExtraSums : kPrefetchAboveRows);
}

template <size_t kValue>
using Constant = std::integral_constant<size_t, kValue>;

template <typename Width>
uint64_t Hash(const uint64_t* key, Width width) {
  uint64_t hash = 0;
  for (size_t i = 0; i < width; ++i) hash = (std::rotl(hash, 32) ^ key[i] ^ (key[i] >> 29)) * kHashMultiplier;
  return hash;
}

// For the bits of a slot that its row's number leaves free. They spare fetching most rows that have another key.
uint32_t TagOf(uint64_t hash) { return static_cast<uint32_t>(hash >> 8); }

template <typename Width>
bool Equal(const uint64_t* a, const uint64_t* b, Width width) {
  uint64_t difference = 0;
  for (size_t i = 0; i < width; ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

// By way of a copy, which cannot overlap `more` and so is added a vector at a time.
template <typename Sums>
void AddTo(Sums& sums, const Sums& more) {
  Sums sum = sums;
  sum.Add(more);
  sums = sum;
}

size_t PaddingOf(const void* block) { return -reinterpret_cast<uintptr_t>(block) % sizeof(CoreSums); }

}  // namespace

MEMD_HOT void RowTable::Add(std::span<const uint64_t> keys, std::span<const Measures> measures) {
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
  const int shift = slot_shift_;
  const size_t count = measures.size();
  std::array<uint64_t, kGroup> hashes;
  for (size_t i = 0; i < count; ++i) hashes[i] = Hash(keys + i * width, width);
  const auto row_mask = static_cast<uint32_t>(slot_mask);
  auto* const row_keys = static_cast<uint64_t*>(keys_.get());
  CoreSums* const sums = core_;
  ExtraSums* const extra_sums = extra();  // Null without them.
  if (IsWorthPrefetching(size_, has_extra_sums_)) {
    for (size_t i = 0; i < count; ++i) __builtin_prefetch(&slots[hashes[i] >> shift]);
    for (size_t i = 0; i < count; ++i) {
      const size_t home = hashes[i] >> shift;
      const bool is_at_home = ((slots[home] ^ TagOf(hashes[i])) & ~row_mask) == 0;
      const size_t row = (std::max(slots[(home + (is_at_home ? 0 : 1)) & slot_mask], 1U) & row_mask) - 1;
      __builtin_prefetch(row_keys + row * width);
      __builtin_prefetch(sums + row);
      if (extra_sums != nullptr) __builtin_prefetch(extra_sums + row);
    }
  }

  for (size_t i = 0; i < count; ++i) {
    const uint64_t* key = keys + i * width;
    const uint32_t tag = TagOf(hashes[i]) & ~row_mask;
    for (size_t index = hashes[i] >> shift;; index = (index + 1) & slot_mask) {
      const uint32_t slot = slots[index];
      if (slot == 0) [[unlikely]] {
        new (sums + size_) CoreSums(measures[i]);
        if (extra_sums != nullptr) new (extra_sums + size_) ExtraSums(measures[i]);
        std::copy_n(key, size_t{width}, row_keys + size_ * width);
        slots[index] = static_cast<uint32_t>(++size_) | tag;
        break;
      }
      const size_t row = (slot & row_mask) - 1;
      if ((slot & ~row_mask) == tag && Equal(row_keys + row * width, key, width)) [[likely]] {
        AddTo<CoreSums>(sums[row], measures[i]);
        if (extra_sums != nullptr) AddTo<ExtraSums>(extra_sums[row], measures[i]);
        break;
      }
    }
  }
}

void RowTable::Reserve(size_t rows) {
  if (rows <= capacity_) return;
  capacity_ = std::bit_ceil(rows);
  const auto grow = [](MallocBlock<void>& block, size_t bytes) {
    block.reset(std::realloc(block.release(), bytes));
    CHECK(block != nullptr);
    PreferHugePages(block.get(), bytes);
    return static_cast<char*>(block.get());
  };
  grow(keys_, 8 * (capacity_ * width_ + 1));
  if (has_extra_sums_) grow(extra_block_, capacity_ * sizeof(ExtraSums));
  const size_t old_padding = PaddingOf(block_.get());
  char* const block = grow(block_, (capacity_ + 1) * sizeof(CoreSums));
  core_ = reinterpret_cast<CoreSums*>(block + PaddingOf(block));
  if (PaddingOf(block) != old_padding)
    std::memmove(block + PaddingOf(block), block + old_padding, size_ * sizeof(CoreSums));
  slots_ = {};
  slots_.reserve(kSlotsPerRow * capacity_);
  PreferHugePages(slots_.data(), kSlotsPerRow * capacity_ * sizeof(uint32_t));
  slots_.resize(kSlotsPerRow * capacity_);
  slot_shift_ = 64 - std::countr_zero(slots_.size());
  for (size_t row = 0; row < size_; ++row) {
    const uint64_t hash = Hash(key(row), width_);
    size_t slot = hash >> slot_shift_;
    while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = static_cast<uint32_t>((row + 1) | (TagOf(hash) & ~(slots_.size() - 1)));
  }
}

}  // namespace memd
