// Packs the values that a list of keys depends on into as few words as they fit.

#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "decoders/sample_batch.h"
#include "profile/keys.h"

namespace memd {

class KeyPacker {
 public:
  explicit KeyPacker(KeyList keys);

  // Writes words() words for each sample from `begin` to `end`.
  void Pack(const SampleBatch& batch, size_t begin, size_t end, uint64_t* out) const;

  // The column that the key at `index` reads, with at least that key's bits in place.
  uint64_t Unpack(const uint64_t* packed, size_t index) const {
    const Part& part = parts_[part_of_key_[index]];
    return std::rotr(packed[part.word], part.rotation) & part.mask;
  }

  const KeyList& keys() const { return keys_; }
  size_t words() const { return words_; }
  ColumnSet columns() const;

 private:
  // The bits that the keys take from one column, and where they go.
  struct Part {
    Column column;
    uint64_t mask = 0;
    size_t word = 0;
    int rotation = 0;
    bool opens_word = false;
  };

  KeyList keys_;
  std::vector<Part> parts_;
  std::vector<size_t> part_of_key_;
  size_t words_ = 0;
};

}  // namespace memd
