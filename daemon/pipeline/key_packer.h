// Packs the values that a list of keys depends on into as few words as they fit.

#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>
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

  // One word of the key of each of some samples.
  using Words = std::array<uint64_t, SampleBatch::kCapacity>;

  explicit KeyPacker(KeyList keys);

  // Packs the keys of the samples from `begin` to `end`, word by word. `out` has words() entries.
  void Pack(const SampleBatch& batch, size_t begin, size_t end, std::span<Words> out) const;
  // These convert `count` keys between that form and one key after another.
  static void Interleave(std::span<const Words> by_word, size_t count, uint64_t* keys);
  static void Deinterleave(const uint64_t* keys, size_t count, std::span<Words> by_word);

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
