// Constants of the perf_event ABI. Installed kernel headers lag behind the kernels whose records we read.

#pragma once

#include <cstdint>

#include "base/bits.h"

namespace memd::perf {

enum class RecordType : uint32_t {
  kMmap = 1,
  kLost = 2,
  kComm = 3,
  kExit = 4,
  kThrottle = 5,
  kFork = 7,
  kSample = 9,
  kMmap2 = 10,
  kAux = 11,
  kItraceStart = 12,
  kLostSamples = 13,
  kSwitch = 14,
  kSwitchCpuWide = 15,
  kKernelSymbol = 17,
  kCgroup = 19,
  // The rest are written by the perf tool, not the kernel.
  kAttr = 64,
  kTracingData = 66,
  kBuildId = 67,
  kFinishedRound = 68,
  kIdIndex = 69,
  kAuxtraceInfo = 70,
  kAuxtrace = 71,
  kTimeConv = 79,
  kFeature = 80,
  kCompressed = 81,
  kCompressed2 = 83,
};

// The bits of a record header's `misc`.
namespace misc {
inline constexpr BitField kCpuMode{0, 3};
inline constexpr uint16_t kKernel = 1, kUser = 2, kGuestKernel = 4, kGuestUser = 5;
inline constexpr uint16_t kMmapData = Bit(13);
inline constexpr uint16_t kCommExec = Bit(13);
inline constexpr uint16_t kForkSynthesized = Bit(13);
inline constexpr uint16_t kSwitchOut = Bit(13);
inline constexpr uint16_t kMmapBuildId = Bit(14);
inline constexpr uint16_t kBuildIdSize = Bit(15);
inline constexpr uint16_t kLostToFilter = Bit(15);
}  // namespace misc

// The bits of `sample_type`.
namespace sample {
inline constexpr uint64_t kIp = Bit(0), kTid = Bit(1), kTime = Bit(2), kAddr = Bit(3), kRead = Bit(4),
                          kCallchain = Bit(5), kId = Bit(6), kCpu = Bit(7), kPeriod = Bit(8), kStreamId = Bit(9),
                          kRaw = Bit(10), kBranchStack = Bit(11), kRegsUser = Bit(12), kStackUser = Bit(13),
                          kWeight = Bit(14), kDataSrc = Bit(15), kIdentifier = Bit(16), kTransaction = Bit(17),
                          kRegsIntr = Bit(18), kPhysAddr = Bit(19), kAux = Bit(20), kCgroup = Bit(21),
                          kDataPageSize = Bit(22), kCodePageSize = Bit(23), kWeightStruct = Bit(24);
}  // namespace sample

// The bits of `read_format`.
namespace read_format {
inline constexpr uint64_t kTimeEnabled = Bit(0), kTimeRunning = Bit(1), kId = Bit(2), kGroup = Bit(3), kLost = Bit(4);
}  // namespace read_format

// The bits of `branch_sample_type` that change a sample's size.
namespace branch {
inline constexpr uint64_t kHardwareIndex = Bit(17), kCounters = Bit(19);
}  // namespace branch

// The bits of an attribute's flags.
namespace flag {
inline constexpr uint64_t kDisabled = Bit(0), kMmap = Bit(8), kComm = Bit(9), kFrequency = Bit(10), kTask = Bit(13),
                          kWatermark = Bit(14), kMmapData = Bit(17), kSampleIdAll = Bit(18), kMmap2 = Bit(23),
                          kCommExec = Bit(24), kUseClockId = Bit(25), kContextSwitch = Bit(26),
                          kKernelSymbols = Bit(29), kBuildId = Bit(34);
inline constexpr BitField kPrecise{15, 2};
}  // namespace flag

// The bits of an AUX record's flags.
namespace aux {
inline constexpr uint64_t kTruncated = Bit(0), kPartial = Bit(2), kCollision = Bit(3);
}  // namespace aux

inline constexpr uint32_t kHardwarePmu = 0, kSoftwarePmu = 1;

// The `config` of software events.
namespace software {
inline constexpr uint64_t kPageFaults = 2, kMinorFaults = 5, kMajorFaults = 6, kDummy = 9;
}  // namespace software

}  // namespace memd::perf
