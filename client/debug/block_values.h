// The registers and stack slots within one block, as sums of the values that the block began with or has loaded.
// Copies of a value are the same sum, so what is learned about one holds for all.

#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "client/debug/machine_step.h"
#include "client/debug/value_facts.h"

namespace memd {

// What is known between two blocks.
struct FlowState {
  // Makes it what holds for both, and returns whether that changed it.
  bool Meet(const FlowState& other, FactRules& rules, bool is_loop);
  bool operator==(const FlowState&) const = default;

  // By key, and without the unknown ones. A slot's key is its distance from the canonical frame address.
  using Known = std::vector<std::pair<int64_t, ValueFacts>>;
  Known registers;
  Known slots;
  // The lowest place in the frame whose address was taken. A call may change anything from there on.
  int64_t first_exposed = std::numeric_limits<int64_t>::max();
};

class BlockValues {
 public:
  explicit BlockValues(const FlowState& start);
  FlowState End() const;

  LinearSum New(ValueFacts facts);
  ValueFacts FactsOf(const LinearSum& sum) const;
  void Learn(const LinearSum& sum, const Pointee& pointee);

  LinearSum& Register(int reg) { return registers_[reg]; }

  // Null if nothing is known of the word there.
  const LinearSum* Slot(int64_t offset) const;
  void SetSlot(int64_t offset, LinearSum sum) { slots_[offset] = std::move(sum); }
  // Forgets the slots that overlap the bytes from `begin` up to `end`.
  void ForgetSlots(int64_t begin, int64_t end = std::numeric_limits<int64_t>::max());
  void Expose(int64_t offset) { first_exposed_ = std::min(first_exposed_, offset); }
  void ForgetExposedSlots() { ForgetSlots(first_exposed_); }

 private:
  std::vector<ValueFacts> values_;
  // What was learned about sums of several values, such as `begin + 56 * i`.
  std::vector<std::pair<LinearSum::Terms, ValueFacts>> sums_;
  std::array<LinearSum, instructions::kGeneralRegisters> registers_;
  absl::btree_map<int64_t, LinearSum> slots_;
  int64_t first_exposed_;
};

}  // namespace memd
