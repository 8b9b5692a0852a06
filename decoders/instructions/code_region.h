// A stretch of machine code, with where its instructions start and which of them lead to which.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/byte_reader.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

// Where the jumps of a function lead. It takes a tenth of the function's region, and is enough for any sample that is
// not at such a place: the code from the last one before it has all that can have run.
struct JumpTargets {
  std::vector<bool> is_target;  // For each byte.
  bool is_closed = false;       // As in CodeRegion.

  // The last target before `offset`, or else the entry. Nothing if `offset` is a target itself, or lies outside.
  std::optional<uint32_t> BlockStart(uint32_t offset) const;
};

// Offsets count from the start of the region.
class CodeRegion {
 public:
  // The source of a jump from outside the region, or through a table.
  static constexpr uint32_t kElsewhere = ~uint32_t{0};

  // How much code to give Around() on each side of the anchor.
  static constexpr uint32_t kReach = 2048;
  // How much code to give FindFarJumps() on each side. Few compiled methods are larger.
  static constexpr uint32_t kFarReach = 32 << 10;

  // Fills the bytes from an address on, as far as there are any, and returns how many those are.
  using Reader = absl::FunctionRef<size_t(uint64_t address, std::span<uint8_t> bytes)>;

  // A whole function, which lies at `address`. `read` serves its jump tables.
  static CodeRegion OfFunction(const InstructionSet& set, std::vector<uint8_t> code, uint64_t address, Reader read);

  // Code from a jump target on. It does not know the jumps to any later one.
  static CodeRegion OfBlock(const InstructionSet& set, std::vector<uint8_t> code, const JumpTargets& targets);

  // Code of which only one boundary is known, at `anchor`. x86 cannot be decoded backwards, but decodings that start at
  // different bytes soon fall into step. So the region has instructions from where all of those agree that pass through
  // the anchor.
  static CodeRegion Around(const InstructionSet& set, std::vector<uint8_t> code, uint32_t anchor);

  // Where conditional branches leave the region. A compiler moves a function's rare paths there, and those jump back.
  const std::vector<int64_t>& exits() const { return exits_; }
  // Notes the jumps into the region from `code`, which starts at `offset`.
  void AddJumpsFrom(Bytes code, int64_t offset);

  // Notes jumps from outside to `addresses`, for a region that starts at `start`.
  void AddJumpsTo(std::span<const uint64_t> addresses, uint64_t start);

  bool IsBoundary(int64_t offset) const { return offset >= 0 && offset < std::ssize(code_) && is_boundary_[offset]; }
  // These two take a boundary.
  Outline OutlineAt(uint32_t offset) const { return set_->Scan(Bytes(code_).subspan(offset)); }
  Bytes InstructionAt(uint32_t offset) const { return Bytes(code_).subspan(offset, OutlineAt(offset).bytes); }

  // The instruction that ends at `offset`, if that is known.
  std::optional<uint32_t> Previous(uint32_t offset) const;
  bool IsJumpedTo(uint32_t offset) const { return is_target_[offset]; }
  // The jumps that lead to `offset`. kElsewhere is among them at most once.
  std::vector<uint32_t> JumpsTo(uint32_t offset) const;
  // Whether it is a whole function without indirect jumps, so that every way to each instruction is known.
  bool is_closed() const { return is_closed_; }

  JumpTargets targets() const;

  size_t bytes() const;

 private:
  struct Jump {
    uint32_t target;
    uint32_t source;
  };

  CodeRegion(const InstructionSet& set, std::vector<uint8_t> code);

  // Decodes from `begin` to the first instruction that starts at or after `end`, and skips what is no instruction.
  // Returns whether there was an indirect jump.
  bool Sweep(uint32_t begin, uint32_t end, bool are_boundaries_certain);
  void ReadJumpTable(const JumpTable& table, uint64_t address, Reader read);
  // Whether `offset` lies near one of the exits, as the target of a rare `case` does.
  bool IsRarePath(int64_t offset) const;
  void AddJump(int64_t target, uint32_t source);

  const InstructionSet* set_;
  std::vector<uint8_t> code_;
  std::vector<bool> is_boundary_;
  std::vector<bool> is_target_;
  std::vector<Jump> jumps_;
  std::vector<int64_t> exits_;
  bool is_closed_ = false;
};

// The addresses from `begin` to `end` that `code`, which lies at `address`, jumps to from too far for a region around
// them to see it.
std::vector<uint64_t> FindFarJumps(const InstructionSet& set, Bytes code, uint64_t address, uint64_t begin,
                                   uint64_t end);

}  // namespace memd::instructions
