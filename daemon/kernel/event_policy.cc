#include "daemon/kernel/event_policy.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "daemon/kernel/perf_abi.h"
#include "decoders/instructions/architecture.h"
#include "decoders/perf/power.h"

namespace memd {
namespace {

using namespace perf;  // NOLINT(google-build-using-namespace): for the ABI's constants.

constexpr uint64_t kFields = sample::kIp | sample::kTid | sample::kTime | sample::kAddr | sample::kCpu |
                             sample::kWeight | sample::kWeightStruct | sample::kDataSrc | sample::kPhysAddr |
                             sample::kDataPageSize | sample::kRaw | sample::kRegsIntr;
constexpr uint64_t kFlags = flag::kDisabled | flag::kMmap | flag::kComm | flag::kTask | flag::kWatermark |
                            flag::kPrecise.mask() | flag::kMmapData | flag::kSampleIdAll | flag::kMmap2 |
                            flag::kCommExec | flag::kContextSwitch | flag::kKernelSymbols | flag::kUseClockId |
                            flag::kExcludeGuest | flag::kExcludeIdle;
constexpr uint64_t kRegisters = Bit(power::kSierRegister) | Bit(power::kMmcraRegister);

// The name of the PMU with that type, if it is one that samples memory accesses.
std::string MemoryPmu(uint32_t type, const std::string& devices) {
  for (const std::string& name : ListDirectory(devices)) {
    const bool samples_memory =
        name == "cpu" || name == "ibs_op" || absl::StartsWith(name, "cpu_") || absl::StartsWith(name, "arm_spe");
    if (samples_memory && ReadText(absl::StrCat(devices, "/", name, "/type")).value_or("") == absl::StrCat(type))
      return name;
  }
  return "";
}

bool SamplesOnlyGeneralRegisters(const Attr& attr, uint64_t more_fields = 0) {
  constexpr uint64_t kResolverFields =
      sample::kIp | sample::kTid | sample::kTime | sample::kCpu | sample::kRead | sample::kRegsUser;
  return attr.size == sizeof(Attr) && (attr.sample_type & ~(kResolverFields | more_fields)) == 0 &&
         attr.regs_user == SampledRegisterMask(kHostArchitecture);
}

}  // namespace

bool IsAllowedEvent(const Attr& attr, const std::string& devices, bool call_chains) {
  const bool is_software = attr.type == kSoftwarePmu;
  const uint64_t fields = kFields | (call_chains && !is_software ? sample::kCallchain : 0);
  if (attr.size != sizeof(Attr) || (attr.sample_type & ~fields) != 0 || (attr.flags & ~kFlags) != 0 ||
      (attr.regs_intr & ~kRegisters) != 0) {
    return false;
  }
  const std::string pmu = is_software ? "" : MemoryPmu(attr.type, devices);
  // Only POWER marks instructions. On x86 the same bits select vector registers, which hold a program's data.
  if (attr.Samples(sample::kRegsIntr) && !ReadText(absl::StrCat(devices, "/", pmu, "/format/mark")).ok()) return false;
  if (attr.Samples(sample::kRaw) && pmu != "ibs_op") return false;
  if (!is_software) return !pmu.empty();
  return attr.config == software::kDummy || attr.config == software::kPageFaults || attr.config == software::kCpuClock;
}

bool IsAllowedTimer(const Attr& attr) {
  constexpr uint64_t kTimerFlags = flag::kDisabled | flag::kExcludeIdle | flag::kWatermark | flag::kSampleIdAll |
                                   flag::kTask | flag::kComm | flag::kCommExec | flag::kMmap | flag::kMmap2 |
                                   flag::kFrequency | flag::kExcludeCallchainUser;
  constexpr uint64_t kTimerFields = sample::kAddr | sample::kPeriod | sample::kCallchain | sample::kStackUser;
  return attr.type == kSoftwarePmu && (attr.config == software::kCpuClock || attr.config == software::kPageFaults) &&
         SamplesOnlyGeneralRegisters(attr, kTimerFields) && (attr.flags & ~kTimerFlags) == 0;
}

bool IsAllowedWatchpoint(const Attr& attr) {
  return attr.type == kBreakpointPmu && attr.breakpoint_type == kBreakOnWrite && SamplesOnlyGeneralRegisters(attr) &&
         attr.flags == (flag::kDisabled | flag::kUserOnly);
}

}  // namespace memd
