#include "daemon/pipeline/thinner.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "base/hot.h"
#include "decoders/access.h"
#include "profile/table/thinning.h"

namespace memd {
namespace {

constexpr double kMaxMeanStride = 1 << 16;

// Rates of TLB misses and of hazards are a few percent or less, and would rest on a handful of samples if these were
// kept no more often than the rest.
constexpr float kTlbMissBoost = 4, kRareBoost = 8;
constexpr uint64_t kRareEvents = Access::kEvents.Put(event::kBranchMiss | event::kAlignment | event::kPartialPredicate | event::kEmptyPredicate);

// Each thinner starts far from the others in the sequence of draws, so that their choices are independent.
uint32_t FirstDraw() {
  static std::atomic<uint64_t> thinners = 0;  // A count that orders nothing.
  return (thinners.fetch_add(1, std::memory_order_relaxed) * kHashMultiplier) >> 32;
}

float Float(uint64_t value) { return static_cast<float>(static_cast<int32_t>(std::min<uint64_t>(value, LowBits(31)))); }

}  // namespace

Thinner::Thinner(double rows_per_second)
    : rate_(rows_per_second), credit_(kCreditSeconds * rate_), draw_(FirstDraw()), limit_(kBurst * rate_) {}

// A sample's importance is its period times its latency, to which the mean latency is added. That floor keeps the L1 hits
// that lie under every mean and rate.
MEMD_HOT Thinner::Choice Thinner::Choose(const SampleBatch& batch, size_t begin, size_t end, const StrideLimits* limits) {
  const size_t count = end - begin;
  const uint64_t* const accesses = batch[Column::kAccess] + begin;
  const uint64_t* const latencies = batch[Column::kLatency] + begin;
  const uint64_t* const periods = batch[Column::kPeriod] + begin;
  const auto floor = static_cast<float>(1 + recent_.cycles / (1 + recent_.periods));
  std::array<float, SampleBatch::kCapacity> importances;
  for (size_t i = 0; i < count; ++i) {
    const bool is_rare = ((accesses[i] & kRareEvents) != 0) & (Access::kEvents.Get(accesses[i]) != event::kUnreported);
    const bool missed_tlb = Access::kTlb.Get(accesses[i]) == static_cast<uint64_t>(Tlb::kMiss);
    const float boost = 1 + static_cast<float>(missed_tlb) * (kTlbMissBoost - 1) + static_cast<float>(is_rare) * (kRareBoost - 1);
    importances[i] = (Float(latencies[i] + 1) + floor * boost) * (Float(periods[i]) + 1);  // No latency wraps to 0.
  }
  // The means only set the scale, so a few samples of each batch will do.
  constexpr size_t kMeasuredStep = 7;
  for (size_t i = 0; i < count; i += kMeasuredStep) {
    recent_.samples += 1;
    recent_.periods += Float(periods[i]);
    recent_.cycles += Float(latencies[i] + 1) * Float(periods[i]);
    recent_.importance += importances[i];
  }

  const auto threshold = static_cast<float>(mean_stride_ * recent_.importance / std::max(recent_.samples, 1.0));
  std::array<uint32_t, SampleBatch::kCapacity> strides;
  for (size_t i = 0; i < count; ++i) strides[i] = StrideFor(importances[i], threshold);
  for (size_t i = 0; limits != nullptr && i < count; ++i) strides[i] = std::min(strides[i], (*limits)[begin + i]);
  std::array<uint8_t, SampleBatch::kCapacity> drawn;
  for (uint32_t i = 0, first = draw_; i < count; ++i) drawn[i] = IsDrawn(strides[i], first + i) ? 1 : 0;
  draw_ += count;

  size_t chosen = 0;
  for (const uint8_t* at = drawn.data(); (at = static_cast<const uint8_t*>(std::memchr(at, 1, drawn.data() + count - at))) != nullptr; ++at) {
    const size_t i = at - drawn.data();
    indexes_[chosen] = begin + i;
    strides_[chosen++] = strides[i];
    rows_beyond_rate_ += strides[i] < StrideFor(importances[i], threshold) ? 1 : 0;
  }
  return {{indexes_.data(), chosen}, {strides_.data(), chosen}};
}

void Thinner::Note(int64_t second, size_t rows, double boost) {
  if (rate_ == 0) return;
  const double rate = rate_ * boost;
  rows -= std::min(rows, std::exchange(rows_beyond_rate_, 0));
  rows_ += static_cast<double>(rows);
  demand_ += static_cast<double>(rows) * mean_stride_;
  if (second_ == 0 || second + static_cast<int64_t>(kCreditSeconds) < second_) second_ = second;  // A new clock.
  if (second > second_) {
    const auto elapsed = static_cast<double>(second - std::exchange(second_, second));
    credit_ = std::clamp(credit_ + rate * elapsed - std::exchange(rows_, 0), 0.0, kCreditSeconds * rate_);
    const double demand = std::exchange(demand_, 0) / elapsed;
    const double affordable = std::clamp(credit_, rate, std::max(kBurst * rate_, rate));
    mean_stride_ = demand <= affordable ? 1 : demand / rate;
    limit_ = is_thinning() ? 2 * rate : std::max(affordable, 2 * rate);
    // The last second counts for more than all before it.
    constexpr double kFading = 0.25;
    recent_ = {recent_.samples * kFading, recent_.periods * kFading, recent_.cycles * kFading, recent_.importance * kFading};
  } else if (rows_ > limit_) {
    // A storm has begun within the second. Each step lets as many rows through again.
    constexpr double kStormStep = 4;
    mean_stride_ *= kStormStep;
    limit_ += rate;
  }
  mean_stride_ = std::min(mean_stride_, kMaxMeanStride);
}

}  // namespace memd
