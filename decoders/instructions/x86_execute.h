// What an x86-64 instruction does to memory, to the general registers and to the flags.

#pragma once

#include "base/byte_reader.h"
#include "decoders/instructions/capstone.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

Effect ExecuteX86(Capstone& capstone, Bytes instruction, Value ip, MachineState& state);

}  // namespace memd::instructions
