// The instruction sets whose samples can be decoded, and the registers that this takes.

#pragma once

#include <cstdint>

#include "base/bits.h"

namespace memd {

enum class Architecture : uint8_t { kX86, kArm64, kPower };  // All 64-bit and little-endian.

#if defined(__x86_64__)
inline constexpr Architecture kHostArchitecture = Architecture::kX86;
#elif defined(__aarch64__)
inline constexpr Architecture kHostArchitecture = Architecture::kArm64;
#else
inline constexpr Architecture kHostArchitecture = Architecture::kPower;
#endif

// For perf_event_attr.sample_regs_user. A sample then holds one word for each set bit, lowest first.
constexpr uint64_t SampledRegisterMask(Architecture architecture) {
  switch (architecture) {
    case Architecture::kX86:  // rax to rsp, rip and the flags; then r8 to r15. Segment selectors lie between them.
      return LowBits(10) | LowBits(8) << 16;
    case Architecture::kArm64:  // x0 to x30, sp and pc. perf does not offer the flags.
      return LowBits(33);
    case Architecture::kPower:  // r0 to r31, the instruction pointer and the link register.
      return LowBits(33) | Bit(36);
  }
  return 0;
}

// Where a timer interrupt leaves the instruction pointer of a thread that was waiting for an instruction.
enum class SamplePosition : uint8_t {
  kUnknown,  // Decoded like kAt, since the address of the instruction that runs next is always exact.
  kAt,       // On that instruction, which has not run yet.
  kAfter,    // On the one that follows it.
};

}  // namespace memd
