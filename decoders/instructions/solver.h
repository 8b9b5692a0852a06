// Finds how to compute a value on a path through the code from the registers of a sample at one end of that path.
//
// In `lea rax, [rbx + 8]; mov rax, [rax]` the load's address is gone from rax, but follows from rbx. In `pop rax` it
// follows from rsp, by undoing the addition.

#pragma once

#include <cstdint>
#include <vector>

#include "decoders/instructions/instruction_set.h"
#include "decoders/instructions/machine_state.h"
#include "decoders/instructions/program.h"

namespace memd::instructions {

class Solver {
 public:
  enum class SampleIs : uint8_t { kAtStart, kAtEnd };

  // It knows the values that `state` has made so far, and adds steps to `program`.
  Solver(const InstructionSet& set, MachineState& state, SampleIs sample_is, Program& program);

  bool CanSolve(Value value) const { return recipes_[value.id].kind != Recipe::kNone; }
  // kNoSlot if the registers do not tell.
  Slot Solve(Value value) { return Emit(value.id); }

  // Conditions that hold if the thread took this path to the sample. After `mov ecx, 1`, for example, rcx is 1.
  std::vector<Slot> Evidence();

 private:
  struct Recipe {
    enum Kind : uint8_t { kNone, kConstant, kRegister, kForward, kInverse };
    Kind kind = kNone;
    Operator op = Operator::kUnknown;
    uint32_t left = 0;  // A node; or for kRegister, the register.
    uint32_t right = 0;
    Slot slot = kNoSlot;  // Once it is in the program.
  };
  struct Sampled {
    int reg;
    uint32_t id;
  };

  bool IsKnown(uint32_t id) const { return recipes_[id].kind != Recipe::kNone; }
  void DeriveForward();
  // Returns whether it learned anything.
  bool DeriveInverses();
  Slot Emit(uint32_t id);
  Slot EmitRegister(int reg);

  const InstructionSet& set_;
  const Expressions& nodes_;
  Program& program_;
  std::vector<Sampled> sampled_;
  std::vector<Recipe> recipes_;  // For each node.
};

}  // namespace memd::instructions
