// A hash table from keys of a few words to Measures: the inner loop of counting.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "profile/schema/measures.h"
#include "profile/table/table_memory.h"

namespace memd {

// Rows lie densely in order of arrival, so the hot ones share cache lines, and a sparse index points into them.
class RowTable {
 public:
  // Without `has_extra_sums` a row takes half the room, but has no stages and cannot be thinned.
  explicit RowTable(size_t key_words, bool has_extra_sums = true)
      : width_(key_words), has_extra_sums_(has_extra_sums) {}

  // `keys` holds one key after another, one for each of `measures`. Allocates at most once, before the first row.
  void Add(std::span<const uint64_t> keys, std::span<const Measures> measures);
  void Reserve(size_t rows);

  size_t size() const { return size_; }
  size_t key_words() const { return width_; }
  size_t bytes() const {
    return size_ * (sizeof(CoreSums) + (has_extra_sums_ ? sizeof(ExtraSums) : 0) + 8 * width_) +
           slots_.size() * sizeof(uint32_t);
  }
  const uint64_t* key(size_t row) const { return static_cast<const uint64_t*>(keys_.get()) + row * width_; }
  Measures measures(size_t row) const {
    return has_extra_sums_ ? Measures{core_[row], extra()[row]} : Measures::FromCore(core_[row]);
  }
  void Prefetch(size_t row) const {
    __builtin_prefetch(key(row));
    __builtin_prefetch(core_ + row);
    if (has_extra_sums_) __builtin_prefetch(extra() + row);
  }

 private:
  // `Width` is size_t, or a constant that lets the compiler unroll.
  template <typename Width>
  void AddRows(Width width, const uint64_t* keys, std::span<const Measures> measures);

  ExtraSums* extra() const { return static_cast<ExtraSums*>(extra_block_.get()); }

  size_t width_;
  bool has_extra_sums_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  // realloc() grows a large block without a second copy of it.
  MallocBlock<void> keys_;
  MallocBlock<void> block_;
  MallocBlock<void> extra_block_;
  // Within `block_`, one to a cache line. A sum that straddled two would wait for the last one's store.
  CoreSums* core_ = nullptr;
  std::vector<uint32_t> slots_;  // A row's index plus one, under a few bits of its hash; or 0.
  int slot_shift_ = 63;
};

}  // namespace memd
