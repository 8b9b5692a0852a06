// Executes a sequence of instructions near a sample, and keeps what must hold for the thread to run just those.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decoders/instructions/code_region.h"
#include "decoders/instructions/instruction_set.h"
#include "decoders/instructions/machine_state.h"

namespace memd::instructions {

struct Path {
  struct Branch {
    Value stays_on_path;
    int64_t other_way;  // An offset in the region.
  };

  // `offsets` are boundaries of `region`, of which each leads to the next, and the last to `end`. The sample lies at
  // `sample_offset`.
  Path(InstructionSet& set, const CodeRegion& region, std::span<const uint32_t> offsets, uint32_t end,
       uint32_t sample_offset);

  MachineState state;
  std::vector<Effect> effects;  // One for each offset.
  std::vector<Branch> branches;
};

}  // namespace memd::instructions
