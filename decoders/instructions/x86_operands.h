// The operands of one x86-64 instruction, as values of a MachineState.

#pragma once

#include <cstdint>
#include <optional>

#include "decoders/instructions/capstone.h"
#include "decoders/instructions/instruction_set.h"
#include "decoders/instructions/x86_encoding.h"

namespace memd::instructions {

inline constexpr int kRax = 0, kRcx = 1, kRdx = 2, kRsp = 4, kRbp = 5, kRsi = 6, kRdi = 7;

// The address of the memory operand, without its segment. `ip` is where the instruction starts.
Value EffectiveAddress(const X86Encoding& encoding, Value ip, MachineState& state, int displacement_scale = 1);

// An access to `address` within the instruction's segment.
MemoryAccess AccessInSegment(const X86Encoding& encoding, AccessKind kind, Value address);

// Capstone's operands, in Intel's order: the destination comes first.
class X86Operands {
 public:
  // `address` is that of the memory operand, if there is one.
  X86Operands(const cs_insn& instruction, Value address, MachineState& state)
      : detail_(*instruction.detail), address_(address), state_(state) {}

  int count() const { return detail_.x86.op_count; }
  int bytes(int operand) const { return detail_.x86.operands[operand].size; }
  bool IsRegister(int operand) const { return operand < count() && detail_.x86.operands[operand].type == X86_OP_REG; }
  std::optional<int> FindMemory() const;

  // Bits above the operand's size may be set. Anything but an integer is unknown.
  Value Read(int operand);
  // Does nothing unless the operand is a general register.
  void Write(int operand, Value value);
  // Forgets every general register that the instruction names or implies.
  void ClobberRegisters();

 private:
  const cs_detail& detail_;
  const Value address_;
  MachineState& state_;
};

}  // namespace memd::instructions
