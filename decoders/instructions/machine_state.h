// The registers and flags of a thread, as expressions over what they held at the start of a path through its code.

#pragma once

#include <array>
#include <cstdint>

#include "decoders/instructions/expression.h"

namespace memd::instructions {

// General registers have the numbers that instructions give them. The rest follow.
inline constexpr int kGeneralRegisters = 32;
inline constexpr int kZeroFlag = 32;
inline constexpr int kBelowFlag = 33;  // x86's carry flag, and the inverse of arm64's.
inline constexpr int kNegativeFlag = 34;
inline constexpr int kOverflowFlag = 35;
inline constexpr int kDirectionFlag = 36;  // Set if x86's string instructions go downwards.
// The sample's instruction pointer. Code is addressed from there, so that one decoding serves every process.
inline constexpr int kSampleIp = 37;
inline constexpr int kRegisterCount = 38;

// It is always safe to clobber a register: that only loses knowledge.
class MachineState {
 public:
  MachineState();

  const Expressions& expressions() const { return expressions_; }
  Value Constant(uint64_t constant) { return expressions_.Constant(constant); }
  Value Unknown() { return expressions_.Unknown(); }
  // Zero-extended.
  Value Load(Value address, int bytes) { return ZeroExtend(expressions_.Loaded(address), bytes); }

  Value Initial(int reg) { return {&expressions_, static_cast<uint32_t>(reg)}; }
  Value Get(int reg);
  void Set(int reg, Value value) { registers_[reg] = value; }
  void Clobber(int reg) { Set(reg, Unknown()); }
  void ClobberAll();

  // Each replaces the four arithmetic flags: with those of `left + right` as x86 has them, with those of `left -
  // right`, with those of a result that has no carry and no overflow, or with unknown ones.
  void SetFlagsByAdding(Value left, Value right, int bytes) { SetFlags({Flags::kSum, left, right, bytes}); }
  void SetFlagsByComparing(Value left, Value right, int bytes) { SetFlags({Flags::kComparison, left, right, bytes}); }
  void SetFlagsByLogic(Value result, int bytes) { SetFlags({Flags::kLogic, result, {}, bytes}); }
  void ClobberFlags() { SetFlags({}); }

  // Conditions that take more than one flag.
  Value IsBelowOrEqual() { return Get(kBelowFlag) | Get(kZeroFlag); }
  Value IsLess() { return Get(kNegativeFlag) ^ Get(kOverflowFlag); }
  Value IsLessOrEqual() { return IsLess() | Get(kZeroFlag); }

 private:
  // Most flags are never read, so their expressions are made only on demand.
  struct Flags {
    enum Kind : uint8_t { kUnknown, kSum, kComparison, kLogic };
    Kind kind = kUnknown;
    Value left = {};
    Value right = {};
    int bytes = 0;
  };

  void SetFlags(const Flags& flags);
  Value ComputeFlag(int flag);

  Expressions expressions_;
  std::array<Value, kRegisterCount> registers_;  // A flag that has not been read yet has no owner.
  Flags flags_;
};

}  // namespace memd::instructions
