#include "daemon/pipeline/key_packer.h"

#include <algorithm>
#include <utility>

namespace memd {

KeyPacker::KeyPacker(KeyList keys) : keys_(std::move(keys)) {
  for (const Key* key : keys_) {
    const size_t index = std::ranges::find(parts_, key->column, &Part::column) - parts_.begin();
    if (index == parts_.size()) parts_.push_back({key->column});
    parts_[index].mask |= key->field.mask();
    part_of_key_.push_back(index);
  }
  std::vector<int> used_bits;  // By word.
  for (Part& part : parts_) {
    const int lowest = std::countr_zero(part.mask);
    const int bits = std::bit_width(part.mask) - lowest;
    part.word = std::ranges::find_if(used_bits, [&](int used) { return used + bits <= 64; }) - used_bits.begin();
    part.opens_word = part.word == used_bits.size();
    if (part.opens_word) used_bits.push_back(0);
    part.rotation = used_bits[part.word] - lowest;
    used_bits[part.word] += bits;
  }
  words_ = used_bits.size();
}

void KeyPacker::Pack(const SampleBatch& batch, size_t begin, size_t end, uint64_t* out) const {
  const size_t stride = words_;
  for (const Part part : parts_) {
    const uint64_t* column = batch[part.column];
    const int rotation = part.rotation & 63;
    uint64_t* word = out + part.word;
    if (part.opens_word) {
      for (size_t i = begin; i < end; ++i, word += stride) *word = std::rotl(column[i] & part.mask, rotation);
    } else {
      for (size_t i = begin; i < end; ++i, word += stride) *word |= std::rotl(column[i] & part.mask, rotation);
    }
  }
}

ColumnSet KeyPacker::columns() const {
  ColumnSet columns;
  for (const Part& part : parts_) columns |= {part.column};
  return columns;
}

}  // namespace memd
