#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace memd {

// Finds room for fields in as few words as it can.
class WordPacker {
 public:
  // The word that has room, and the shift within it.
  std::pair<size_t, int> Place(int bits) {
    size_t word = 0;
    while (word < used_bits_.size() && used_bits_[word] + bits > 64) ++word;
    if (word == used_bits_.size()) used_bits_.push_back(0);
    return {word, std::exchange(used_bits_[word], used_bits_[word] + bits)};
  }
  size_t words() const { return used_bits_.size(); }

 private:
  std::vector<int> used_bits_;
};

}  // namespace memd
