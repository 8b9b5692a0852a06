#include "decoders/perf/power.h"

#include "decoders/bits.h"

namespace memd::perf::power {
namespace {

constexpr BitField kSource{1, 3}, kInstructionValid{22, 1}, kSourceDetail{53, 3};
constexpr uint64_t kMmcraSampling = Bit(0);
constexpr uint64_t kAnotherCore = 5;

// Which cache of the other core, by source detail. Odd details are hits on modified lines.
using enum Level;
constexpr Level kPower9Neighbours[] = {kL2, kL2, kL3, kL3, kL3, kL3, kUnknown, kUnknown};
constexpr Level kPower10Neighbours[] = {kL2, kL2, kL3, kL3, kL2, kL2, kL3, kL3};

}  // namespace

Access Refine(Access access, uint64_t sier, uint64_t mmcra, uint32_t generation) {
  if (kInstructionValid.Get(sier) == 0 || (mmcra & kMmcraSampling) == 0 || generation == 0) return access;
  if (access.imprecise_level && kSource.Get(sier) == kAnotherCore) {
    const uint64_t detail = kSourceDetail.Get(sier);
    const Level level = generation >= 10 ? kPower10Neighbours[detail] : kPower9Neighbours[detail];
    if (level == kUnknown) return access;
    access.level = level;
    access.hops = Hops::kCore;
    access.snoop = detail % 2 == 1 ? Snoop::kHitm : Snoop::kHit;
    access.imprecise_level = false;
  }
  return access;
}

}  // namespace memd::perf::power
