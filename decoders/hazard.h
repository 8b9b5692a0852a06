// Where in a POWER core's pipeline a sampled instruction was held up, and why.

#pragma once

#include <cstdint>

#include "base/bits.h"

namespace memd {

enum class InstructionType : uint8_t { kUnknown, kLoad, kStore, kBranch, kFloat, kFixed, kSystem };
enum class FetchSource : uint8_t { kUnknown, kL1, kL2, kL3, kL3Miss };
enum class Stage : uint8_t { kUnknown, kNone, kIsu, kLsu, kBru, kFxu, kVsu, kOther };

enum class HazardReason : uint8_t {
  kUnknown,
  kNone,
  kDirectionMispredict,
  kTargetMispredict,
  kSourceUnavailable,
  kResourceCollision,
  kEratMiss,
  kLmqFull,
  kLoadHitStore,
  kMispredict,
  kDeratMiss,
  kLmqFullDeratMiss,
  kLoadHitStoreDeratMiss,
  kMispredictDeratMiss,
};

enum class StallReason : uint8_t {
  kUnknown,
  kNone,
  kNotNextToComplete,
  kDcacheMiss,
  kLoadFinish,
  kStoreForward,
  kStore,
  kMultiCycle,
  kFinishMispredict,
  kFixedCycle,
};

// A hazard made the instruction start over or wait to issue. A stall is what it waited for last, before it finished.
struct Hazard {
  InstructionType type = InstructionType::kUnknown;
  FetchSource fetch = FetchSource::kUnknown;
  Stage hazard_stage = Stage::kUnknown;
  HazardReason hazard_reason = HazardReason::kUnknown;
  Stage stall_stage = Stage::kUnknown;
  StallReason stall_reason = StallReason::kUnknown;

  // Where each member lies in the word that Pack() returns, which is 0 if all is unknown.
  static constexpr BitField kType{0, 3}, kFetch{3, 3}, kHazardStage{6, 3}, kHazardReason{9, 4}, kStallStage{13, 3},
      kStallReason{16, 4};

  constexpr uint64_t Pack() const {
    return kType.Put(type) | kFetch.Put(fetch) | kHazardStage.Put(hazard_stage) | kHazardReason.Put(hazard_reason) |
           kStallStage.Put(stall_stage) | kStallReason.Put(stall_reason);
  }

  static constexpr Hazard Unpack(uint64_t word) {
    return {static_cast<InstructionType>(kType.Get(word)), static_cast<FetchSource>(kFetch.Get(word)),
            static_cast<Stage>(kHazardStage.Get(word)),    static_cast<HazardReason>(kHazardReason.Get(word)),
            static_cast<Stage>(kStallStage.Get(word)),     static_cast<StallReason>(kStallReason.Get(word))};
  }

  bool operator==(const Hazard&) const = default;
};

}  // namespace memd
