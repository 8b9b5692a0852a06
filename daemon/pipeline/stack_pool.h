// Numbers for call stacks, so that a stack takes one word of a row's key.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "decoders/raw_stack.h"

namespace memd {

// What the numbers in some tallies stand for. It never changes, so any thread may read it.
class Stacks {
 public:
  struct Stack {
    std::span<const uint64_t> locations;  // Of the sampled instruction, and then of each call outward.
    StackEnd end = StackEnd::kNoStack;
  };

  // Of no locations if it does not have that number.
  Stack Find(uint64_t id) const;

 private:
  friend class StackPool;

  // Stacks one after another, each with a word before it for its size and its end.
  struct Block {
    uint64_t serial = 0;
    std::vector<uint64_t> words;
    int64_t last_second = 0;  // No tally of a later second has its stacks.
  };

  std::vector<std::shared_ptr<const Block>> blocks_;
};

// Serves one thread. No number is used twice, by this pool or any other, but one stack may get several.
class StackPool {
 public:
  uint64_t Intern(std::span<const uint64_t> locations, StackEnd end);
  // The stacks so far may be in the tallies of seconds up to this one.
  void NoteSecond(int64_t second) { open_.last_second = std::max(open_.last_second, second); }

  // For the tallies of the seconds before `second`, as they are handed on. Forgets what no later tally needs.
  Stacks TakeBefore(int64_t second);

  size_t bytes() const;

 private:
  Stacks::Block open_;
  absl::flat_hash_map<size_t, uint32_t> offsets_;  // In the open block, by the stack's hash.
  Stacks closed_;
  size_t closed_bytes_ = 0;
};

}  // namespace memd
