// All that differs between architectures: how long an instruction is, where it leads, and what it does.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "base/byte_reader.h"
#include "decoders/access.h"
#include "decoders/instructions/machine_state.h"

namespace memd::instructions {

// On any architecture.
inline constexpr uint32_t kMaxInstructionBytes = 15;

enum class Flow : uint8_t {
  kNext,
  kRepeat,   // An x86 `rep` instruction, which can be interrupted halfway.
  kPadding,  // A no-op, which may be there only to align what follows.
  kConditional,
  kJump,
  kIndirectJump,
  kCall,
  kStop,  // A return or a trap.
};

constexpr bool FallsThrough(Flow flow) { return flow <= Flow::kConditional; }
constexpr bool HasTarget(Flow flow) { return flow == Flow::kConditional || flow == Flow::kJump; }

struct Outline {
  uint8_t bytes = 0;  // 0 if it is no instruction, or is cut off.
  Flow flow = Flow::kNext;
  int64_t distance = 0;  // From its own start to its target, if it has one.
};

// Where a `switch` may keep its targets. Each is `base + entry * scale`.
struct JumpTable {
  // Where the code does not tell a table's length, the first entry that leads to no instruction ends it.
  static constexpr uint32_t kMaxEntries = 1024;

  uint64_t address = 0;
  uint64_t base = 0;
  uint32_t entries = kMaxEntries;
  uint8_t entry_bytes = 4;
  uint8_t scale = 1;
  bool is_signed = true;
};

struct AccessKind {
  Op op = Op::kLoad;   // Or kStore or kPrefetch. An atomic update is a locked load, and any other update a store.
  uint16_t bytes = 0;  // 0 if unknown.
  bool is_locked = false;
  bool is_masked = false;           // It touches only some of its bytes.
  bool is_thread_relative = false;  // Its address counts from the thread pointer.
  bool is_repeated = false;         // It is one element of an x86 `rep` instruction.
};

struct MemoryAccess {
  AccessKind kind;
  Value address;
  std::optional<Value> happens = {};  // If it may not: a `rep` instruction can have a count of 0.
  // Of a repeated access, whose `address` is that of the last element.
  std::optional<Value> first_address = {};
  // What a plain store writes: one general register or constant, or a pair of them.
  std::vector<Value> stored = {};
};

// A conditional move. Its register becomes unknown, but holds one of these two.
struct Choice {
  int reg = 0;
  Value first;
  Value second;
};

struct Effect {
  // The one that is most likely to be waited for comes first.
  absl::InlinedVector<MemoryAccess, 2> accesses = {};
  std::optional<Value> is_taken = {};  // Of a conditional branch.
  std::optional<Value> callee = {};    // The address that a call leads to.
  std::optional<Choice> choice = {};
  bool is_understood = true;       // If not, it may have accesses that are not listed.
  bool fuses_with_branch = false;  // It and a conditional branch after it may retire as one.
};

// Where a sample keeps a register.
struct SampledAt {
  uint8_t index = 0;
  bool is_flag = false;
  uint8_t bit = 0;  // Of a flag.
};

class InstructionSet {
 public:
  virtual ~InstructionSet() = default;

  // Instructions start at multiples of this.
  virtual uint32_t alignment() const = 0;
  // How far into a function some callers enter it.
  virtual uint32_t second_entry() const { return 0; }
  // The bits of a pointer that take part in an address.
  virtual uint64_t address_mask() const { return ~uint64_t{0}; }
  virtual std::optional<SampledAt> Locate(int reg) const = 0;

  // Of the instruction that `code` starts with. It is fast enough to run over whole functions.
  virtual Outline Scan(Bytes code) const = 0;

  // It may give tables that are none. `function` lies at `address`.
  virtual std::vector<JumpTable> FindJumpTables(Bytes function, uint64_t address) const = 0;

  // Applies one whole instruction, which lies at `ip`, to `state`.
  virtual Effect Execute(Bytes instruction, Value ip, MachineState& state) = 0;
};

}  // namespace memd::instructions
