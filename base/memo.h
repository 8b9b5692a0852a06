// Remembers a pure function of one word. Hardware repeats a few dozen codes, so classifying becomes one lookup.

#pragma once

#include <array>
#include <cstdint>

#include "base/bits.h"

namespace memd {

class Memo {
 public:
  // `key` holds everything that `compute` depends on, and is never all ones.
  template <typename Compute>
  uint64_t Get(uint64_t key, Compute compute) {
    Entry& entry = entries_[(key * kHashMultiplier) >> (64 - kIndexBits)];
    if (entry.key != key) [[unlikely]] {
      entry = {key, compute()};
    }
    return entry.value;
  }

 private:
  struct Entry {
    uint64_t key = ~uint64_t{0};
    uint64_t value = 0;
  };
  static constexpr int kIndexBits = 11;

  std::array<Entry, Bit(kIndexBits)> entries_;
};

}  // namespace memd
