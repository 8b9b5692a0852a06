#include "decoders/instructions/machine_state.h"

namespace memd::instructions {

MachineState::MachineState() {
  for (Value& value : registers_) value = Unknown();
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
  if (flag == kZeroFlag || flag == kNegativeFlag) {
    const Value result = ZeroExtend(kind == Flags::kComparison ? left - right : left, bytes);
    return flag == kZeroFlag ? IsZero(result) : result >> (8 * bytes - 1);
  }
  if (kind != Flags::kComparison) return kind == Flags::kLogic ? Constant(0) : Unknown();
  if (flag == kBelowFlag) return Apply(Operator::kBelow, ZeroExtend(left, bytes), ZeroExtend(right, bytes));
  return Apply(Operator::kLess, SignExtend(left, bytes), SignExtend(right, bytes)) ^ Get(kNegativeFlag);
}

}  // namespace memd::instructions
