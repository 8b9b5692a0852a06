// The instruction set of arm64.

#pragma once

#include <memory>

#include "decoders/instructions/capstone.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

std::unique_ptr<InstructionSet> MakeArm64(std::unique_ptr<Capstone> capstone);

}  // namespace memd::instructions
