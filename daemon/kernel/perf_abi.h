// The parts of the perf_event ABI that only opening events needs. decoders/perf/abi.h has those that shape records.

#pragma once

#include <cstdint>

#include "base/bits.h"

namespace memd::perf {

namespace flag {
inline constexpr uint64_t kInherit = Bit(1), kExcludeKernel = Bit(5), kExcludeHypervisor = Bit(6),
                          kExcludeIdle = Bit(7), kEnableOnExec = Bit(12), kExcludeGuest = Bit(20),
                          kExcludeCallchainUser = Bit(22);
inline constexpr uint64_t kUserOnly = kExcludeKernel | kExcludeHypervisor;
}  // namespace flag

namespace software {
inline constexpr uint64_t kCpuClock = 0;
}  // namespace software

// Its events have the address in `config1` and the length in `config2`.
inline constexpr uint32_t kBreakpointPmu = 5;
inline constexpr uint32_t kBreakOnWrite = 2;

}  // namespace memd::perf
