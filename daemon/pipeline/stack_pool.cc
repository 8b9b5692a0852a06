#include "daemon/pipeline/stack_pool.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "base/bits.h"

namespace memd {
namespace {

// Of a stack's number. A block is handed on long before it has 2 GiB, and a block a second lasts for 2,000 years.
constexpr BitField kOffset{0, 28}, kSerial{28, 36};
// Of the word before a stack.
constexpr BitField kSize{0, 32}, kEnd{32, 8};

uint64_t NextSerial() {
  static std::atomic<uint64_t> last = 0;  // A counter that orders nothing.
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace

Stacks::Stack Stacks::Find(uint64_t id) const {
  const auto block = std::ranges::lower_bound(blocks_, kSerial.Get(id), {}, &Block::serial);
  if (block == blocks_.end() || (*block)->serial != kSerial.Get(id)) return {};
  const uint64_t* const head = &(*block)->words[kOffset.Get(id)];
  return {{head + 1, kSize.Get(*head)}, static_cast<StackEnd>(kEnd.Get(*head))};
}

uint64_t StackPool::Intern(std::span<const uint64_t> locations, StackEnd end) {
  std::vector<uint64_t>& words = open_.words;
  if (words.empty()) open_.serial = NextSerial();
  const uint64_t head = kSize.Put(locations.size()) | kEnd.Put(end);
  const auto [entry, is_new] = offsets_.try_emplace(absl::HashOf(head, absl::MakeConstSpan(locations)));
  uint32_t& offset = entry->second;
  if (is_new || words[offset] != head || !std::equal(locations.begin(), locations.end(), &words[offset] + 1)) {
    offset = static_cast<uint32_t>(words.size());
    words.push_back(head);
    words.insert(words.end(), locations.begin(), locations.end());
  }
  return kSerial.Put(open_.serial) | kOffset.Put(offset);
}

Stacks StackPool::TakeBefore(int64_t second) {
  if (!open_.words.empty()) closed_.blocks_.push_back(std::make_shared<const Stacks::Block>(std::exchange(open_, {})));
  offsets_ = {};
  Stacks taken = closed_;
  std::erase_if(closed_.blocks_, [&](const auto& block) { return block->last_second < second; });
  closed_bytes_ = 0;
  for (const auto& block : closed_.blocks_) closed_bytes_ += block->words.capacity() * sizeof(uint64_t);
  return taken;
}

size_t StackPool::bytes() const {
  return closed_bytes_ + open_.words.capacity() * sizeof(uint64_t) +
         offsets_.capacity() * sizeof(decltype(offsets_)::value_type);
}

}  // namespace memd
