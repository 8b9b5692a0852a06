#include "decoders/perf/power.h"

#include <tuple>
#include <utility>

#include "base/bits.h"
#include "decoders/sample_batch.h"

namespace memd::perf::power {
namespace {

// SIER. Linux itself uses the fields marked *; the rest are known from a patch series of March 2020, never merged.
constexpr BitField kSource{1, 3};  // *
constexpr uint64_t kDeratMiss = Bit(7);
constexpr BitField kMispredictKind{8, 2};
constexpr uint64_t kWrongDirection = 1, kWrongTarget = 2;
constexpr uint64_t kMispredicted = Bit(10);
constexpr BitField kFetchSource{12, 3};
constexpr BitField kType{15, 3};                 // *
constexpr uint64_t kInstructionValid = Bit(22);  // *
constexpr BitField kRejectReason{27, 2};
constexpr uint64_t kResourceCollision = Bit(30), kSourceUnavailable = Bit(31);
constexpr BitField kSourceDetail{53, 3};  // *
constexpr BitField kStallCode{57, 4};
// MMCRA.
constexpr uint64_t kSampling = Bit(0);
constexpr BitField kEligibility{4, 3};

// Which cache of another core, by source detail. Odd details are hits on modified lines.
constexpr uint64_t kAnotherCore = 5;
constexpr Level kPower9Neighbours[8] = {Level::kL2, Level::kL2, Level::kL3, Level::kL3, Level::kL3, Level::kL3};
constexpr Level kPower10Neighbours[8] = {Level::kL2, Level::kL2, Level::kL3, Level::kL3,
                                         Level::kL2, Level::kL2, Level::kL3, Level::kL3};

// Which memory on POWER10, by source detail. The first two mean the same as on POWER9.
constexpr uint64_t kMemory = 4, kFirstPower10Memory = 2;
constexpr std::pair<Level, Hops> kPower10Memories[] = {{Level::kPmem, Hops::kLocal}, {Level::kPmem, Hops::kLocal},
                                                       {Level::kRam, Hops::kSocket}, {Level::kPmem, Hops::kRemote},
                                                       {Level::kRam, Hops::kBoard},  {Level::kPmem, Hops::kRemote}};

constexpr std::pair<Stage, StallReason> kNoStall = {Stage::kNone, StallReason::kNone};
constexpr std::pair<Stage, StallReason> kStalls[16] = {
    kNoStall,
    {Stage::kOther, StallReason::kNotNextToComplete},
    kNoStall,
    kNoStall,
    {Stage::kLsu, StallReason::kDcacheMiss},
    {Stage::kLsu, StallReason::kLoadFinish},
    {Stage::kLsu, StallReason::kStoreForward},
    {Stage::kLsu, StallReason::kStore},
    {Stage::kFxu, StallReason::kMultiCycle},
    {Stage::kBru, StallReason::kFinishMispredict},
    {Stage::kVsu, StallReason::kMultiCycle},
    kNoStall,
    {Stage::kFxu, StallReason::kFixedCycle},
    {Stage::kVsu, StallReason::kFixedCycle},
    {Stage::kBru, StallReason::kFixedCycle},
    kNoStall,
};

// By whether the ERAT missed, and POWER8's reject reason. That field has no value for "not rejected", so 0 counts only
// with the miss to confirm it.
constexpr HazardReason kPower8Rejects[2][4] = {
    {HazardReason::kNone, HazardReason::kLmqFull, HazardReason::kLoadHitStore, HazardReason::kMispredict},
    {HazardReason::kEratMiss, HazardReason::kLmqFullDeratMiss, HazardReason::kLoadHitStoreDeratMiss,
     HazardReason::kMispredictDeratMiss},
};

// A type of instruction: larx or stcx from POWER10 on, and undefined before.
constexpr uint64_t kReservation = 7;

InstructionType TypeOf(const Registers& registers) {
  constexpr uint64_t kLoadsEligible = 5, kStoresEligible = 7;
  const uint64_t type = kType.Get(registers.sier);
  if (type != kReservation) return static_cast<InstructionType>(type);
  // Only the event says whether it is the load or the store.
  const uint64_t eligible =
      registers.generation < 10 || registers.mmcra == kUnknown ? 0 : kEligibility.Get(registers.mmcra);
  if (eligible == kLoadsEligible) return InstructionType::kLoad;
  return eligible == kStoresEligible ? InstructionType::kStore : InstructionType::kUnknown;
}

std::pair<Stage, HazardReason> HazardOf(const Registers& registers, InstructionType type) {
  const uint64_t sier = registers.sier;
  const bool mispredicted = (sier & kMispredicted) != 0;
  if (mispredicted && kMispredictKind.Get(sier) == kWrongDirection)
    return {Stage::kBru, HazardReason::kDirectionMispredict};
  if (mispredicted && kMispredictKind.Get(sier) == kWrongTarget) return {Stage::kBru, HazardReason::kTargetMispredict};

  const bool is_power8 = registers.generation == 8;
  if (type == InstructionType::kLoad || type == InstructionType::kStore) {
    const bool erat_missed = (sier & kDeratMiss) != 0;
    const HazardReason reject = kPower8Rejects[erat_missed ? 1 : 0][kRejectReason.Get(sier)];
    if (is_power8 && reject != HazardReason::kNone) return {Stage::kLsu, reject};
    if (erat_missed) return {Stage::kLsu, HazardReason::kDeratMiss};
  }
  if (is_power8 && (sier & kResourceCollision) != 0) return {Stage::kIsu, HazardReason::kResourceCollision};
  if (is_power8 && (sier & kSourceUnavailable) != 0) return {Stage::kIsu, HazardReason::kSourceUnavailable};
  if (mispredicted) return {Stage::kBru, HazardReason::kUnknown};
  return {Stage::kNone, HazardReason::kNone};
}

}  // namespace

bool Registers::valid() const {
  return sier != kUnknown && generation != 0 && (sier & kInstructionValid) != 0 && (mmcra & kSampling) != 0;
}

uint64_t RefiningBits(const Registers& registers) {
  // Fields of three bits each, side by side.
  return kType.Get(registers.sier) | kSource.Get(registers.sier) << 3 | kSourceDetail.Get(registers.sier) << 6 |
         (registers.mmcra == kUnknown ? 0 : kEligibility.Get(registers.mmcra)) << 9;
}

Access Refine(Access access, const Registers& registers) {
  const InstructionType type = TypeOf(registers);
  const bool is_access = type == InstructionType::kLoad || type == InstructionType::kStore ||
                         (kType.Get(registers.sier) == kReservation && registers.generation >= 10);
  // For other instructions, some kernels from Linux 6.1 on leave data_src uninitialized.
  if (!is_access) return {type == InstructionType::kBranch ? Op::kBranch : Op::kOther};
  if (access.op == Op::kOther && type == InstructionType::kLoad) access.op = Op::kLoad;
  if (access.op == Op::kOther && type == InstructionType::kStore) access.op = Op::kStore;

  const uint64_t source = kSource.Get(registers.sier);
  const uint64_t detail = kSourceDetail.Get(registers.sier);
  // Linux 5.10 and RHEL 8.5 read POWER10's codes as POWER9's, and so take persistent memory for remote RAM.
  if (source == kMemory && registers.generation >= 10 && detail >= kFirstPower10Memory)
    std::tie(access.level, access.hops) = kPower10Memories[detail - kFirstPower10Memory];
  if (!access.imprecise_level || source != kAnotherCore) return access;
  const Level level = registers.generation >= 10 ? kPower10Neighbours[detail] : kPower9Neighbours[detail];
  if (level == Level::kUnknown) return access;
  access.level = level;
  access.hops = Hops::kCore;
  access.snoop = detail % 2 == 1 ? Snoop::kHitm : Snoop::kHit;
  access.imprecise_level = false;
  return access;
}

Hazard DecodeHazard(const Registers& registers) {
  Hazard hazard{.type = TypeOf(registers)};
  if (const uint64_t fetch = kFetchSource.Get(registers.sier); fetch <= static_cast<uint64_t>(FetchSource::kL3Miss)) {
    hazard.fetch = static_cast<FetchSource>(fetch);
  }
  std::tie(hazard.hazard_stage, hazard.hazard_reason) = HazardOf(registers, hazard.type);
  // No public source gives the stall codes of later generations.
  if (registers.generation <= 9)
    std::tie(hazard.stall_stage, hazard.stall_reason) = kStalls[kStallCode.Get(registers.sier)];
  return hazard;
}

}  // namespace memd::perf::power
