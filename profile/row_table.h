// A hash table from keys of a few words to Measures: the inner loop of counting.

#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "profile/measures.h"

namespace memd {

// Rows lie densely in order of arrival, so the hot ones share cache lines, and a sparse index points into them.
class RowTable {
 public:
  explicit RowTable(size_t key_words) : width_(key_words) {}

  // `keys` holds one key after another, one for each of `measures`. Allocates at most once, before the first row.
  void Add(std::span<const uint64_t> keys, std::span<const Measures> measures);
  void Reserve(size_t rows);

  size_t size() const { return size_; }
  size_t bytes() const { return size_ * RowBytes(width_) + slots_.size() * sizeof(uint32_t); }
  const uint64_t* key(size_t row) const { return reinterpret_cast<const uint64_t*>(At(row, width_) + 1); }
  const Measures& measures(size_t row) const { return *At(row, width_); }
  Measures& measures(size_t row) { return *At(row, width_); }

 private:
  // A row is its Measures and then its key.
  static constexpr size_t RowBytes(size_t width) { return sizeof(Measures) + 8 * width; }
  Measures* At(size_t row, size_t width) const {
    return reinterpret_cast<Measures*>(static_cast<char*>(rows_.get()) + row * RowBytes(width));
  }

  // `Width` is size_t, or a constant that lets the compiler unroll.
  template <typename Width>
  void AddRows(Width width, const uint64_t* keys, std::span<const Measures> measures);

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  size_t width_;
  size_t size_ = 0;
  size_t capacity_ = 0;
  std::unique_ptr<void, Free> rows_;  // realloc() grows a large block without a second copy of it.
  std::vector<uint32_t> slots_;       // A row's index plus one, under a few bits of its hash; or 0.
  int slot_shift_ = 63;
};

}  // namespace memd
