// POWER's Sampled Instruction Event Register (SIER), which samples carry among their interrupt registers.

#pragma once

#include <cstdint>

#include "decoders/access.h"

namespace memd::perf::power {

// Indexes in the register mask.
inline constexpr int kSierRegister = 43;
inline constexpr int kMmcraRegister = 44;

// Adds what SIER knows to an access decoded from data_src. `mmcra` may be kUnknown.
Access Refine(Access access, uint64_t sier, uint64_t mmcra, uint32_t generation);

}  // namespace memd::perf::power
