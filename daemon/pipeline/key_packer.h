// Packs the values that a list of keys depends on into as few words as they fit.

#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "decoders/sample_batch.h"
#include "profile/schema/keys.h"

namespace memd {

class KeyPacker {
 public:
  // The bits that the keys take from one column, and where they go.
  struct Part {
    Column column;
    uint64_t mask = 0;
    size_t word = 0;
    int rotation = 0;
    bool opens_word = false;

    // The column, with the bits of those keys in place.
    uint64_t Unpack(const uint64_t* packed) const { return std::rotr(packed[word], rotation) & mask; }
  };

  explicit KeyPacker(KeyList keys);

  // Writes words() words for each sample from `begin` to `end`.
  void Pack(const SampleBatch& batch, size_t begin, size_t end, uint64_t* out) const;

  const Part& PartOf(const Key* key) const { return *std::ranges::find(parts_, key->column, &Part::column); }

  // The bits of each word that hold `some` of the keys.
  std::vector<uint64_t> MaskOf(const KeyList& some) const;

  const KeyList& keys() const { return keys_; }
  size_t words() const { return words_; }
  ColumnSet columns() const;

 private:
  KeyList keys_;
  std::vector<Part> parts_;
  size_t words_ = 0;
};

}  // namespace memd
