#include "daemon/pipeline/thinner.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>

#include "base/byte_reader.h"
#include "base/hot.h"
#include "profile/table/thinning.h"

namespace memd {
namespace {

constexpr double kMaxMeanStride = 1 << 16;

// Each thinner starts far from the others in the sequence of draws, so that their choices are independent.
uint32_t FirstDraw() {
  static std::atomic<uint64_t> thinners = 0;  // A count that orders nothing.
  return (thinners.fetch_add(1, std::memory_order_relaxed) * kHashMultiplier) >> 32;
}

}  // namespace

Thinner::Thinner(double rate)
    : rate_(rate), credit_(kCreditSeconds * rate_), draw_(FirstDraw()), limit_(kBurst * rate_) {}

MEMD_HOT void Thinner::Choose(const Candidates& among, Candidates& chosen) {
  const size_t count = among.size;
  const auto threshold = static_cast<float>(mean_stride_ * among.mean_importance);
  std::array<uint32_t, SampleBatch::kCapacity> strides;
  std::array<uint8_t, SampleBatch::kCapacity + sizeof(uint64_t)> is_drawn;
  const uint32_t first_draw = std::exchange(draw_, draw_ + count);
  for (size_t i = 0; i < count; ++i) strides[i] = std::min(StrideFor(among.importances[i], threshold), among.limits[i]);
  for (size_t i = 0; i < count; ++i) is_drawn[i] = IsDrawn(strides[i], first_draw + static_cast<uint32_t>(i)) ? 1 : 0;
  std::fill_n(&is_drawn[count], sizeof(uint64_t), 0);

  chosen.size = 0;
  chosen.mean_importance = among.mean_importance;
  // Eight flags at a time, since most are 0.
  for (size_t first = 0; first < count; first += sizeof(uint64_t)) {
    for (auto flags = Load<uint64_t>(&is_drawn[first], std::endian::little); flags != 0; flags &= flags - 1) {
      const size_t i = first + std::countr_zero(flags) / 8;
      const size_t out = chosen.size++;
      const bool has_limit = among.limits[i] != Candidates::kNoLimit;
      chosen.indexes[out] = among.indexes[i];
      chosen.strides[out] = among.strides[i] * strides[i];
      chosen.importances[out] = among.importances[i] * static_cast<float>(strides[i]);
      chosen.limits[out] = has_limit ? among.limits[i] / strides[i] : Candidates::kNoLimit;
      kept_for_limits_ += strides[i] == among.limits[i] ? 1 : 0;
    }
  }
}

void Thinner::Note(int64_t second, size_t work, double boost) {
  if (rate_ == 0) return;
  const double rate = rate_ * boost;
  work -= std::min(work, std::exchange(kept_for_limits_, 0));
  work_ += static_cast<double>(work);
  demand_ += static_cast<double>(work) * mean_stride_;
  if (second_ == 0 || second + static_cast<int64_t>(kCreditSeconds) < second_) second_ = second;  // A new clock.
  if (second > second_) {
    const auto elapsed = static_cast<double>(second - std::exchange(second_, second));
    credit_ = std::clamp(credit_ + rate * elapsed - std::exchange(work_, 0), 0.0, kCreditSeconds * rate_);
    const double demand = std::exchange(demand_, 0) / elapsed;
    const double affordable = std::clamp(credit_, rate, std::max(kBurst * rate_, rate));
    mean_stride_ = demand <= affordable ? 1 : demand / rate;
    limit_ = is_thinning() ? 2 * rate : std::max(affordable, 2 * rate);
  } else if (work_ > limit_) {
    // A storm has begun within the second. Each step lets as much work through again.
    constexpr double kStormStep = 4;
    mean_stride_ *= kStormStep;
    limit_ += rate;
  }
  mean_stride_ = std::min(mean_stride_, kMaxMeanStride);
}

}  // namespace memd
