// A map that keeps what was used lately, within a number of bytes.

#pragma once

#include <cstddef>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace memd {

// It has two generations. When the young one has used half of the budget it becomes the old one, and an entry that is
// not used again before the next such turn is dropped. Pointers and references last until the next call.
template <typename Key, typename Value>
class BoundedCache {
 public:
  explicit BoundedCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  Value* Find(const Key& key) {
    if (const auto young = young_.find(key); young != young_.end()) [[likely]] {
      return &young->second.value;
    }
    auto old = old_.extract(key);
    return old.empty() ? nullptr : &Put(key, std::move(old.mapped().value), old.mapped().heap_bytes);
  }

  // `heap_bytes` is what `value` holds beyond its own size.
  Value& Put(const Key& key, Value value, size_t heap_bytes) {
    Erase(key);
    if (young_bytes_ + heap_bytes + kEntryBytes > max_bytes_ / 2) {
      old_ = std::exchange(young_, {});
      young_bytes_ = 0;
    }
    young_bytes_ += heap_bytes + kEntryBytes;
    return young_.emplace(key, Entry{std::move(value), heap_bytes}).first->second.value;
  }

  void Erase(const Key& key) {
    old_.erase(key);
    if (const auto young = young_.extract(key)) young_bytes_ -= young.mapped().heap_bytes + kEntryBytes;
  }

 private:
  struct Entry {
    Value value;
    size_t heap_bytes;
  };
  // A hash table that has just grown is less than half full.
  static constexpr size_t kEntryBytes = 2 * (sizeof(Key) + sizeof(Entry));

  const size_t max_bytes_;
  size_t young_bytes_ = 0;
  absl::flat_hash_map<Key, Entry> young_;
  absl::flat_hash_map<Key, Entry> old_;
};

}  // namespace memd
