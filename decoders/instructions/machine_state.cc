#include "decoders/instructions/machine_state.h"

namespace memd::instructions {

MachineState::MachineState() : expressions_(kRegisterCount) {
  for (int reg = 0; reg < kRegisterCount; ++reg) registers_[reg] = Initial(reg);
}

Value MachineState::Get(int reg) {
  if (registers_[reg].owner == nullptr) registers_[reg] = ComputeFlag(reg);
  return registers_[reg];
}

void MachineState::ClobberAll() {
  for (int reg = 0; reg < kGeneralRegisters; ++reg) Clobber(reg);
  Clobber(kDirectionFlag);
  ClobberFlags();
}

void MachineState::SetFlags(const Flags& flags) {
  flags_ = flags;
  for (int flag = kZeroFlag; flag <= kOverflowFlag; ++flag) registers_[flag] = {};
}

Value MachineState::ComputeFlag(int flag) {
  const auto [kind, left, right, bytes] = flags_;
  if (kind == Flags::kUnknown) return Unknown();
  const Value result =
      kind == Flags::kLogic ? left : Apply(kind == Flags::kSum ? Operator::kAdd : Operator::kSubtract, left, right);
  const int sign_bit = 8 * bytes - 1;
  if (flag == kZeroFlag) return IsZero(ZeroExtend(result, bytes));
  if (flag == kNegativeFlag) return ZeroExtend(result, bytes) >> sign_bit;
  if (kind == Flags::kLogic) return Constant(0);
  if (kind == Flags::kSum) {
    if (flag == kBelowFlag) return Apply(Operator::kBelow, ZeroExtend(result, bytes), ZeroExtend(right, bytes));
    return ZeroExtend((left ^ result) & (right ^ result), bytes) >> sign_bit;  // Its sign differs from that of both.
  }
  if (flag == kBelowFlag) return Apply(Operator::kBelow, ZeroExtend(left, bytes), ZeroExtend(right, bytes));
  return Apply(Operator::kLess, SignExtend(left, bytes), SignExtend(right, bytes)) ^ Get(kNegativeFlag);
}

}  // namespace memd::instructions
