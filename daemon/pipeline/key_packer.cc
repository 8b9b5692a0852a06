#include "daemon/pipeline/key_packer.h"

#include <algorithm>
#include <utility>

#include "base/hot.h"
#include "profile/table/word_packer.h"

namespace memd {

KeyPacker::KeyPacker(KeyList keys) : keys_(std::move(keys)) {
  for (const Key* key : keys_) {
    const size_t index = std::ranges::find(parts_, key->column, &Part::column) - parts_.begin();
    if (index == parts_.size()) parts_.push_back({key->column});
    parts_[index].mask |= key->field.mask();
  }
  WordPacker packer;
  for (Part& part : parts_) {
    const int lowest = std::countr_zero(part.mask);
    const auto [word, shift] = packer.Place(static_cast<int>(std::bit_width(part.mask)) - lowest);
    part.word = word;
    part.rotation = shift - lowest;
    part.opens_word = shift == 0;
  }
  words_ = packer.words();
}

std::vector<uint64_t> KeyPacker::MaskOf(const KeyList& some) const {
  std::vector<uint64_t> mask(words_);
  for (const Key* key : some) mask[PartOf(key).word] |= std::rotl(key->field.mask(), PartOf(key).rotation);
  return mask;
}

MEMD_HOT void KeyPacker::Pack(const SampleBatch& batch, size_t begin, size_t end, std::span<Words> out) const {
  for (const Part part : parts_) {
    const uint64_t* __restrict const column = batch[part.column] + begin;
    uint64_t* __restrict const word = out[part.word].data();
    const int rotation = part.rotation & 63;
    const uint64_t kept = part.opens_word ? 0 : ~uint64_t{0};
    for (size_t i = 0; i < end - begin; ++i) word[i] = (word[i] & kept) | std::rotl(column[i] & part.mask, rotation);
  }
}

void KeyPacker::Interleave(std::span<const Words> by_word, size_t count, uint64_t* keys) {
  for (size_t word = 0; word < by_word.size(); ++word) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) keys[i * by_word.size() + word] = by_word[word][i];
  }
}

void KeyPacker::Deinterleave(const uint64_t* keys, size_t count, std::span<Words> by_word) {
  for (size_t word = 0; word < by_word.size(); ++word) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; ++i) by_word[word][i] = keys[i * by_word.size() + word];
  }
}

ColumnSet KeyPacker::columns() const {
  ColumnSet columns;
  for (const Part& part : parts_) columns |= {part.column};
  return columns;
}

}  // namespace memd
