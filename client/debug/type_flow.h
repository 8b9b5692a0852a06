// Finds what each instruction of a function accesses, by following types from its variables through its registers.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "client/debug/dwarf_index.h"
#include "client/debug/machine_step.h"
#include "client/debug/value_facts.h"

namespace memd {

// For one binary. It goes through a function when it is first asked about one of its instructions, and once more at
// most.
class TypeFlow {
 public:
  // All three must outlive it.
  TypeFlow(DebugFile& file, DwarfIndex& index, TypeTable& types);

  // It will be asked about this instruction. If it knows them all, it can leave out the rest of their functions.
  void Expect(uint64_t address) { expected_.insert(address); }

  // `op` is what a sample says that the instruction did. It tells apart the two accesses of `push [rdi]`.
  DataAccess OfInstruction(uint64_t address, Op op);
  DataAccess OfGlobal(Progression address, uint64_t bytes);

 private:
  class Function;
  struct Found {
    instructions::AccessKind kind;
    DataAccess data;
  };
  using FoundByAddress = absl::flat_hash_map<uint64_t, absl::InlinedVector<Found, 1>>;
  struct Followed {
    FoundByAddress found;
    // In order, the instructions that it was followed for. Empty if that was for all.
    std::vector<uint64_t> only_for;
  };

  Followed Follow(Dwarf_Die function, bool only_for_expected);
  bool IsFolded(uint64_t entry);

  DebugFile& file_;
  DwarfIndex& index_;
  TypeTable& types_;
  FactRules rules_;
  const CallingConvention* const convention_;
  std::unique_ptr<instructions::InstructionSet> set_;     // Opened when it is first needed.
  absl::node_hash_map<const void*, Followed> functions_;  // By their DIE's place in memory.
  absl::btree_set<uint64_t> expected_;
};

}  // namespace memd
