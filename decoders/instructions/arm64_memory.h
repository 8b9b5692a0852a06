// The loads and stores of arm64, read from their fields. Capstone 4 knows neither the LSE atomics nor SVE.

#pragma once

#include "decoders/instructions/fields.h"
#include "decoders/instructions/instruction_set.h"

namespace memd::instructions {

// As a base it is the stack pointer, and as most other operands the zero register.
inline constexpr int kArm64Register31 = 31;

bool IsArm64MemoryInstruction(Word word);
Effect ExecuteArm64Memory(Word word, Value ip, MachineState& state);

}  // namespace memd::instructions
