// perf_mem_data_src: the kernel's description of an access, which every PMU fills in its own way.

#pragma once

#include <cstdint>

#include "decoders/access.h"
#include "decoders/perf/processor.h"

namespace memd::perf {

// The fields of perf_mem_data_src.
namespace data_src {
inline constexpr BitField kOp{0, 5}, kOldLevel{5, 14}, kSnoop{19, 5}, kLock{24, 2}, kTlb{26, 7}, kLevel{33, 4},
    kRemote{37, 1}, kSnoopExtra{38, 2}, kBlock{40, 3}, kHops{43, 3};
// Flags of the old level field and of the TLB field.
inline constexpr uint64_t kHit = 0x2, kMiss = 0x4;
// Flags of the TLB field.
inline constexpr uint64_t kFirstTlbLevel = 0x8, kSecondTlbLevel = 0x10;
// Flags of the operation field, and of the lock field.
inline constexpr uint64_t kLoadOp = 0x2, kStoreOp = 0x4, kPrefetchOp = 0x8;
inline constexpr uint64_t kLocked = 0x2;
}  // namespace data_src

// Gives exactly one value for each aspect, from the old fields, the new ones or both.
Access DecodeDataSource(uint64_t data_src, const Processor& processor);

}  // namespace memd::perf
