// Reads frame sizes from the table that every Go program has for its own tracebacks. Go writes no .eh_frame, and its
// small leaf functions set no frame pointer, so that following those would skip their callers.

#pragma once

#include <cstdint>
#include <optional>

#include "decoders/stacks/frame_rule.h"

namespace memd::stacks {

// The bytes are untrusted, and stay in the file.
class GoTable {
 public:
  // `table` and `text` are the addresses of .gopclntab and .text. Gives nothing for a Go older than 1.18.
  static std::optional<GoTable> Open(ReadBinary read, uint64_t table, uint64_t text);

  // Nothing if `address` is in no Go function.
  std::optional<FrameRule> RuleAt(Architecture architecture, ReadBinary read, uint64_t address) const;

 private:
  // By how much the stack pointer has moved `distance` bytes into a function, whose list of changes is at `changes`.
  std::optional<int32_t> FrameBytes(ReadBinary read, uint64_t changes, uint64_t distance) const;

  uint64_t text_ = 0;
  uint64_t changes_ = 0;
  uint64_t functions_ = 0;
  uint32_t function_count_ = 0;
  uint8_t instruction_bytes_ = 0;  // The unit of distances in code.
  uint8_t flags_offset_ = 0;       // Within a function's record.
};

}  // namespace memd::stacks
