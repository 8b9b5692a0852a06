#include "daemon/pipeline/importance.h"

#include <algorithm>

#include "base/hot.h"
#include "decoders/access.h"

namespace memd {
namespace {

// Rates of cache misses, TLB misses and hazards are a few percent or less, and would rest on a handful of samples if
// these were kept no more often than the rest. Each adds so many floors.
constexpr int32_t kL1MissFloors = 8, kTlbMissFloors = 24, kRareFloors = 3;
constexpr uint32_t kRareEvents =
    event::kBranchMiss | event::kAlignment | event::kPartialPredicate | event::kEmptyPredicate;
// The means only set the scale, so a few samples of each batch will do. They follow the last few thousand of those.
constexpr size_t kMeasuredStep = 23;
constexpr float kFading = 1 - 1.0F / 4096;

// By way of 32 bits, which every vector unit converts. Only a crafted file has larger numbers.
float Float(uint64_t value) {
  return static_cast<float>(static_cast<int32_t>(static_cast<uint32_t>(value) & LowBits(31)));
}
// No latency, which is all ones, becomes 0.
float Cycles(uint64_t latency) { return Float(latency + 1); }

}  // namespace

MEMD_HOT void Importance::Weigh(const SampleBatch& batch, Candidates& all) {
  const size_t count = all.size = batch.size();
  const uint64_t* const accesses = batch[Column::kAccess];
  const uint64_t* const latencies = batch[Column::kLatency];
  const uint64_t* const periods = batch[Column::kPeriod];
  const float floor = 1 + cycles_ / (1 + periods_);
  for (size_t i = 0; i < count; ++i) {
    const auto events = static_cast<uint32_t>(Access::kEvents.Get(accesses[i]));
    const int32_t is_rare = int32_t{(events & kRareEvents) != 0} & int32_t{events != event::kUnreported};
    const int32_t missed_tlb{static_cast<uint32_t>(Access::kTlb.Get(accesses[i])) == static_cast<uint32_t>(Tlb::kMiss)};
    const int32_t missed_l1{static_cast<uint32_t>(Access::kLevel.Get(accesses[i])) >
                            static_cast<uint32_t>(Level::kLfb)};
    const auto floors =
        static_cast<float>(1 + missed_l1 * kL1MissFloors + missed_tlb * kTlbMissFloors + is_rare * kRareFloors);
    all.importances[i] = (Cycles(latencies[i]) + floor * floors) * (Float(periods[i]) + 1);
    all.indexes[i] = i;
    all.strides[i] = 1;
    all.limits[i] = Candidates::kNoLimit;
  }
  for (size_t i = 0; i < count; i += kMeasuredStep) {
    samples_ = samples_ * kFading + 1;
    periods_ = periods_ * kFading + Float(periods[i]);
    cycles_ = cycles_ * kFading + Cycles(latencies[i]) * Float(periods[i]);
    importance_ = importance_ * kFading + all.importances[i];
  }
  all.mean_importance = importance_ / std::max(samples_, 1.0F);
}

}  // namespace memd
