// The registers and stack slots within one block, as sums of the values that the block began with or has loaded.
// Copies of a value are the same sum, so what is learned about one holds for all.

#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/node_hash_set.h"
#include "client/debug/machine_step.h"
#include "client/debug/value_facts.h"

namespace memd {

// Holds one copy of each of a function's facts. A large function has thousands of slots and of blocks, and most blocks
// hand most slots on as they are.
class FactPool {
 public:
  // Equal facts get the same address.
  const ValueFacts* Intern(const ValueFacts& facts) {
    return facts == unknown_ ? &unknown_ : &*all_.insert(facts).first;
  }
  const ValueFacts* unknown() const { return &unknown_; }

 private:
  const ValueFacts unknown_;
  absl::node_hash_set<ValueFacts> all_;
};

// What is known between two blocks.
struct FlowState {
  // Makes it what holds for both, and returns whether that changed it.
  bool Meet(const FlowState& other, FactRules& rules, FactPool& pool, bool is_loop);
  bool operator==(const FlowState& other) const;

  // By key, and without the unknown ones. A slot's key is its distance from the canonical frame address.
  using Known = std::vector<std::pair<int64_t, const ValueFacts*>>;
  static const std::shared_ptr<const Known>& NoSlots();

  Known registers;
  // Never null. Blocks share them until one changes a slot.
  std::shared_ptr<const Known> slots = NoSlots();
  // The lowest place in the frame whose address was taken. A call may change anything from there on.
  int64_t first_exposed = std::numeric_limits<int64_t>::max();
};

class BlockValues {
 public:
  // `pool` must outlive it.
  BlockValues(const FlowState& start, FactPool& pool);
  FlowState End() const;

  LinearSum New(const ValueFacts& facts);
  ValueFacts FactsOf(const LinearSum& sum) const;
  void Learn(const LinearSum& sum, const Pointee& pointee);

  LinearSum& Register(int reg) { return registers_[reg]; }

  // Nothing if nothing is known of the word there.
  std::optional<LinearSum> Slot(int64_t offset) const;
  void SetSlot(int64_t offset, LinearSum sum);
  // Forgets the slots that overlap the bytes from `begin` up to `end`.
  void ForgetSlots(int64_t begin, int64_t end = std::numeric_limits<int64_t>::max());
  void Expose(int64_t offset) { first_exposed_ = std::min(first_exposed_, offset); }
  void ForgetExposedSlots() { ForgetSlots(first_exposed_); }

 private:
  // The first of `first_slots_` at or after `offset`.
  size_t FirstSlotFrom(int64_t offset) const;
  // Takes indexes into `first_slots_`.
  void Overwrite(size_t begin, size_t end);
  std::shared_ptr<const FlowState::Known> SlotsAtEnd() const;
  const ValueFacts* InternedFactsOf(const LinearSum& sum) const;

  FactPool& pool_;
  // Those that the registers began with, then those of `first_slots_`, and then the new ones.
  std::vector<const ValueFacts*> values_;
  // What was learned about sums of several values, such as `begin + 56 * i`.
  std::vector<std::pair<LinearSum::Terms, ValueFacts>> sums_;
  std::array<LinearSum, instructions::kGeneralRegisters> registers_;
  std::shared_ptr<const FlowState::Known> first_slots_;
  std::vector<uint8_t> is_overwritten_;  // For each of those.
  bool has_changed_first_slots_ = false;
  absl::btree_map<int64_t, LinearSum> new_slots_;
  int64_t first_exposed_;
};

}  // namespace memd
