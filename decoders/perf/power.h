// POWER's Sampled Instruction Event Register (SIER), which samples carry among their interrupt registers.

#pragma once

#include <cstdint>

#include "decoders/access.h"
#include "decoders/hazard.h"

namespace memd::perf::power {

// Indexes in the register mask.
inline constexpr int kSierRegister = 43;
inline constexpr int kMmcraRegister = 44;

// The registers of one sample, each kUnknown if it was not recorded, and the core's generation: 8, 9, 10 or 11.
struct Registers {
  uint64_t sier;
  uint64_t mmcra;
  uint32_t generation;

  // Whether SIER describes the sampled instruction.
  bool valid() const;
};

// These take valid registers. The first adds what SIER knows to an access decoded from data_src.
Access Refine(Access access, const Registers& registers);
// All that Refine() reads of the registers, in 12 bits.
uint64_t RefiningBits(const Registers& registers);
Hazard DecodeHazard(const Registers& registers);

}  // namespace memd::perf::power
