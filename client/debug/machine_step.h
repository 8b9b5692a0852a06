// What one instruction does to pointers: the sums that it computes, loads from and stores to.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "decoders/instructions/architecture.h"
#include "decoders/instructions/instruction_set.h"

namespace memd {

// A constant plus multiples of some values. Like the machine's own sums, it wraps around.
struct LinearSum {
  struct Term {
    uint32_t value;
    bool is_narrow;  // It was cut to 32 bits, so it is no pointer.
    uint64_t factor;

    bool operator==(const Term&) const = default;
  };
  using Terms = absl::InlinedVector<Term, 2>;

  static Term TermOf(uint32_t value) { return {value, false, 1}; }
  static LinearSum Of(uint32_t value) { return {{TermOf(value)}}; }
  void Add(const LinearSum& other, uint64_t factor, bool is_narrow = false);

  Terms terms = {};  // Sorted, and none has a factor of 0.
  uint64_t constant = 0;
};

// The values in its sums are the general registers before the instruction, and then its temporaries.
struct MachineStep {
  static constexpr uint32_t kFirstTemporary = instructions::kGeneralRegisters;

  struct Access {
    instructions::AccessKind kind;
    LinearSum address;
    std::vector<LinearSum> stored = {};  // Whole words, one after another, if they are known.
  };
  // A value that is no sum of the registers.
  struct Temporary {
    enum Kind : uint8_t { kUnknown, kLoaded, kProduct };

    Kind kind = kUnknown;
    LinearSum first = {};  // The address that a word is loaded from, or one factor.
    LinearSum second = {};
  };
  struct Write {
    int reg;
    LinearSum value;
    std::optional<LinearSum> alternative = {};  // Of a conditional move.
  };

  uint64_t address = 0;
  instructions::Flow flow = instructions::Flow::kNext;
  uint64_t target = 0;  // Of a jump.
  std::optional<LinearSum> callee = {};
  std::vector<Temporary> temporaries = {};
  std::vector<Access> accesses = {};
  std::vector<Write> writes = {};  // A call has none: what it changes is for the calling convention to say.
};

// `instruction` is a whole one, which lies at `address`.
MachineStep StepOf(instructions::InstructionSet& set, Bytes instruction, uint64_t address);

// Registers have the numbers that instructions give them.
struct CallingConvention {
  // Null for a machine whose types are not followed.
  static const CallingConvention* Of(uint16_t elf_machine);

  // Nothing unless it is a general register.
  std::optional<int> FromDwarf(uint64_t number) const;

  uint16_t elf_machine;
  Architecture architecture;
  int registers;
  int stack_pointer;
  int frame_pointer;
  int result;
  uint32_t preserved;  // A bit for each register that a call leaves as it is.
  // How far below the canonical frame address the stack pointer is at a function's entry.
  uint64_t return_address_bytes;
  std::array<uint8_t, 8> first_dwarf_registers;  // The rest have the same numbers in DWARF.
};

}  // namespace memd
