#include "daemon/kernel/event_policy.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "daemon/kernel/fd.h"
#include "decoders/perf/power.h"

namespace memd {
namespace {

using namespace perf;  // NOLINT(google-build-using-namespace): for the ABI's constants.

constexpr uint64_t kFields = sample::kIp | sample::kTid | sample::kTime | sample::kAddr | sample::kCpu |
                             sample::kWeight | sample::kWeightStruct | sample::kDataSrc | sample::kPhysAddr |
                             sample::kRaw | sample::kRegsIntr;
constexpr uint64_t kFlags = flag::kDisabled | flag::kMmap | flag::kComm | flag::kTask | flag::kWatermark |
                            flag::kPrecise.mask() | flag::kMmapData | flag::kSampleIdAll | flag::kMmap2 |
                            flag::kCommExec | flag::kContextSwitch | flag::kKernelSymbols | flag::kBuildId;
constexpr uint64_t kRegisters = Bit(power::kSierRegister) | Bit(power::kMmcraRegister);

bool IsMemoryPmu(uint32_t type, const std::string& devices) {
  return std::ranges::any_of(ListDirectory(devices), [&](const std::string& name) {
    const bool samples_memory =
        name == "cpu" || name == "ibs_op" || absl::StartsWith(name, "cpu_") || absl::StartsWith(name, "arm_spe");
    return samples_memory && ReadText(absl::StrCat(devices, "/", name, "/type")).value_or("") == absl::StrCat(type);
  });
}

}  // namespace

bool IsAllowedEvent(const Attr& attr, const std::string& devices) {
  if (attr.size != sizeof(Attr) || (attr.sample_type & ~kFields) != 0 || (attr.flags & ~kFlags) != 0 ||
      (attr.regs_intr & ~kRegisters) != 0) {
    return false;
  }
  if (attr.type == kSoftwarePmu) return attr.config == software::kDummy || attr.config == software::kPageFaults;
  return IsMemoryPmu(attr.type, devices);
}

}  // namespace memd
