// How to get from a function to its caller, at one instruction.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "decoders/instructions/architecture.h"

namespace memd::stacks {

// Registers have DWARF's numbers, but for POWER's link register, which follows r31 here.
inline constexpr size_t kRegisterCount = 33;
inline constexpr uint8_t kNoRegister = kRegisterCount;

// The registers that unwinding follows from frame to frame.
struct FrameRegisters {
  uint8_t stack_pointer;
  uint8_t link;  // Holds the return address on entry. x86 has none.
  // Saved by callees, and used to find frames: the frame pointer, and one that code which realigns its stack takes.
  std::array<uint8_t, 2> bases;
};

constexpr FrameRegisters FrameRegistersOf(Architecture architecture) {
  switch (architecture) {
    case Architecture::kX86:
      return {7, kNoRegister, {6, 3}};  // rsp; rbp and rbx.
    case Architecture::kArm64:
      return {31, 30, {29, 28}};
    case Architecture::kPower:
      return {1, 32, {31, 30}};
  }
  return {};
}

// Where the value is that a register had in the caller.
struct SavedValue {
  enum class Kind : uint8_t {
    kUnchanged,
    kLost,
    kAtFrame,     // In memory, at the frame's address plus `offset`.
    kAtRegister,  // In memory, at `base` plus `offset`.
    kInRegister,  // In `base`.
  };

  Kind kind = Kind::kUnchanged;
  uint8_t base = 0;
  int32_t offset = 0;
};

struct FrameRule {
  enum class Kind : uint8_t {
    kUnknown,       // The code's tables cannot be read or followed.
    kFramePointer,  // The code has no tables, so only a frame pointer can tell.
    kOutermost,     // The function has no caller.
    kTable,         // The other members apply.
  };

  Kind kind = Kind::kUnknown;
  // The caller was interrupted by a signal, so its address is that of an instruction, not of one after a call.
  bool is_signal = false;
  // The frame's address is the caller's stack pointer. It is `base` plus `offset`; or with `is_indirect`, the word
  // there plus `indirect_offset`.
  bool is_indirect = false;
  uint8_t base = 0;
  int32_t offset = 0;
  int32_t indirect_offset = 0;
  SavedValue return_address = {};
  std::array<SavedValue, 2> bases = {};  // As in FrameRegisters.
};

// Fills `bytes` from one of a binary's own addresses on, as far as it can, and returns how far that is.
using ReadBinary = absl::FunctionRef<size_t(uint64_t address, std::span<uint8_t> bytes)>;

}  // namespace memd::stacks
