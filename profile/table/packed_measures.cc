#include "profile/table/packed_measures.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "google/protobuf/wire_format_lite.h"

namespace memd {
namespace {

using google::protobuf::internal::WireFormatLite;
using Fields = v1::Table;

template <typename Sum>
struct Field {
  int number;
  Sum Measures::* sum;

  size_t index() const { return number - kFirstMeasureField; }
};

constexpr Field<uint64_t> kCounts[] = {{Fields::kSamplesFieldNumber, &Measures::samples},
                                       {Fields::kWeightFieldNumber, &Measures::weight},
                                       {Fields::kTimedSamplesFieldNumber, &Measures::timed_samples}};
// Each is the count at the same place above, times the period.
constexpr Field<uint64_t> kScaled[] = {{Fields::kAccessesRestFieldNumber, &Measures::accesses},
                                       {Fields::kScaledWeightRestFieldNumber, &Measures::scaled_weight},
                                       {Fields::kTimedAccessesRestFieldNumber, &Measures::timed_accesses}};
constexpr Field<uint64_t> kStages[] = {{Fields::kIssueCyclesFieldNumber, &Measures::scaled_issue_cycles},
                                       {Fields::kTranslationCyclesFieldNumber, &Measures::scaled_translation_cycles},
                                       {Fields::kRetireCyclesFieldNumber, &Measures::scaled_retire_cycles}};
constexpr Field<double> kVariances[] = {
    {Fields::kAccessesVarianceFieldNumber, &Measures::accesses_variance},
    {Fields::kCyclesVarianceFieldNumber, &Measures::cycles_variance},
    {Fields::kTimedVarianceFieldNumber, &Measures::timed_variance},
    {Fields::kTimedCyclesCovarianceFieldNumber, &Measures::timed_cycles_covariance}};
constexpr size_t kPeriod = Fields::kPeriodFieldNumber - kFirstMeasureField;
constexpr size_t kKeptSamples = Fields::kKeptSamplesFieldNumber - kFirstMeasureField;
constexpr size_t kVersion1Accesses = Fields::kAccessesFieldNumber - kFirstMeasureField;
constexpr size_t kVersion1ScaledWeight = Fields::kScaledWeightFieldNumber - kFirstMeasureField;

// A float's top bits rise with its logarithm, in 256 steps for each power of two.
constexpr int kDroppedBits = 15;
constexpr int64_t kOne = std::bit_cast<uint32_t>(1.0F) >> kDroppedBits;
constexpr int64_t kMostSteps = 64 * 256;

uint64_t PackRatio(double actual, double assumed) {
  if (assumed == 0) return 0;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(actual / assumed));
  const int64_t steps = ((int64_t{bits} + (1 << (kDroppedBits - 1))) >> kDroppedBits) - kOne;
  return WireFormatLite::ZigZagEncode64(std::clamp(steps, -kMostSteps, kMostSteps));
}

double UnpackRatio(uint64_t packed) {
  const int64_t steps = std::clamp<int64_t>(WireFormatLite::ZigZagDecode64(packed), -kMostSteps, kMostSteps);
  return std::bit_cast<float>(static_cast<uint32_t>((kOne + steps) << kDroppedBits));
}

}  // namespace

PackedMeasures PackMeasures(const Measures& measures) {
  PackedMeasures packed{};
  const uint64_t period = packed[kPeriod] = measures.accesses / std::max<uint64_t>(measures.samples, 1);
  for (size_t i = 0; i < std::size(kCounts); ++i) {
    const uint64_t count = packed[kCounts[i].index()] = measures.*kCounts[i].sum;
    packed[kScaled[i].index()] =
        WireFormatLite::ZigZagEncode64(static_cast<int64_t>(measures.*kScaled[i].sum - count * period));
  }
  for (const auto& stage : kStages) packed[stage.index()] = measures.Unscaled(measures.*stage.sum);
  packed[kKeptSamples] = measures.dropped_samples == 0 ? 0 : measures.kept_samples();
  if (measures.kept_samples() == 1) return packed;  // One sample has just the variances that are assumed.
  Measures alike = measures;
  alike.AssumeEqualSamples();
  for (const auto& each : kVariances) packed[each.index()] = PackRatio(measures.*each.sum, alike.*each.sum);
  return packed;
}

Measures UnpackMeasures(const PackedMeasures& packed) {
  Measures measures;
  for (size_t i = 0; i < std::size(kCounts); ++i) {
    const uint64_t count = measures.*kCounts[i].sum = packed[kCounts[i].index()];
    measures.*kScaled[i].sum = count * packed[kPeriod] + WireFormatLite::ZigZagDecode64(packed[kScaled[i].index()]);
  }
  if (packed[kVersion1Accesses] != 0) {
    measures.accesses = packed[kVersion1Accesses];
    measures.scaled_weight = packed[kVersion1ScaledWeight];
    measures.timed_accesses = measures.Scaled(measures.timed_samples);
  }
  for (const auto& stage : kStages) measures.*stage.sum = measures.Scaled(packed[stage.index()]);
  if (packed[kKeptSamples] != 0)
    measures.dropped_samples = measures.samples - std::min(measures.samples, packed[kKeptSamples]);
  measures.AssumeEqualSamples();
  for (const auto& each : kVariances) measures.*each.sum *= UnpackRatio(packed[each.index()]);
  return measures;
}

}  // namespace memd
