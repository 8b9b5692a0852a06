// The instruction set of little-endian 64-bit POWER.

#pragma once

#include <memory>

#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

std::unique_ptr<InstructionSet> MakePower();

}  // namespace memd::instructions
