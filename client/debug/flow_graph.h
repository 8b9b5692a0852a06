// A function's instructions, in blocks that are entered only at their start.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "client/debug/debug_file.h"
#include "client/debug/machine_step.h"

namespace memd {

struct FlowGraph {
  struct Block {
    size_t begin = 0;  // Indexes into `steps`.
    size_t end = 0;
    std::vector<size_t> successors = {};
    size_t predecessors = 0;
    // It is also entered from where nothing is known: by a call, or by an exception.
    bool is_entry = false;
  };

  // `ranges` are the parts of one function.
  static FlowGraph Of(instructions::InstructionSet& set, const CallingConvention& convention, const DebugFile& file,
                      std::vector<Interval> ranges, uint64_t entry);

  // The first step at or after `address`.
  size_t IndexOf(uint64_t address) const;
  // For each block, whether it has one of `addresses`, which are in order.
  std::vector<bool> BlocksWith(std::span<const uint64_t> addresses) const;
  // For each block, whether it is chosen or leads to one that is.
  std::vector<bool> LeadingTo(std::vector<bool> is_chosen) const;

  std::vector<MachineStep> steps;  // By address.
  std::vector<bool> is_jumped_to;  // For each step.
  // In an order in which only the way back to a loop's start leads to an earlier block.
  std::vector<Block> blocks;
};

}  // namespace memd
