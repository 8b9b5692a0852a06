// `p = p->next` overwrites the address that it loaded from, but leaves the one that it will load from next. That is as
// true an address of the instruction, provided that the thread does come back to it.

#pragma once

#include <cstdint>

#include "decoders/instructions/access_plan.h"
#include "decoders/instructions/code_region.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

// Sets `candidate.next`, for a sample just after the load at `load`, if the sample's registers can show that the thread
// comes back to that load or to a copy of it. They must decide each branch on the way. The one exception is a way out
// of the loop that tests nothing that the loop changes, such as a flag that tells the thread to stop.
void PlanNextLoad(InstructionSet& set, const CodeRegion& region, uint32_t load, Program& program, Candidate& candidate);

}  // namespace memd::instructions
