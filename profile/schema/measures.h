// The sums that a row holds, and every estimate that is made from them.
//
// A sample's weight is its period divided by its chance of being kept, and each estimate is a sum of value times
// weight. Shares, means, rates, ranks and their errors are methods of Measures; nothing else divides its fields.

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>

namespace memd {

struct Estimate {
  double value = 0;
  // Half of the 95% confidence interval. It covers the hardware's sampling as well as any thinning.
  double margin = 0;

  double low() const { return value - margin; }
  double high() const { return value + margin; }
};

inline std::optional<double> ValueOf(const std::optional<Estimate>& estimate) {
  return estimate ? std::optional(estimate->value) : std::nullopt;
}

// The sums that every question needs. They fill one cache line. `v1::Measures` says what each means.
struct CoreSums {
  uint64_t samples = 0;
  uint64_t weight = 0;
  uint64_t timed_samples = 0;
  uint64_t accesses = 0;
  uint64_t scaled_weight = 0;
  uint64_t timed_accesses = 0;
  double accesses_variance = 0;
  double cycles_variance = 0;

  void Add(const CoreSums& other) {
    samples += other.samples;
    weight += other.weight;
    timed_samples += other.timed_samples;
    accesses += other.accesses;
    scaled_weight += other.scaled_weight;
    timed_accesses += other.timed_accesses;
    accesses_variance += other.accesses_variance;
    cycles_variance += other.cycles_variance;
  }
  bool operator==(const CoreSums&) const = default;
};

// The sums that only thinned rows and questions about stages need.
struct ExtraSums {
  uint64_t dropped_samples = 0;  // The part of `samples` that was not kept, and that the kept ones stand for.
  uint64_t scaled_issue_cycles = 0;
  uint64_t scaled_translation_cycles = 0;
  uint64_t scaled_retire_cycles = 0;
  double timed_variance = 0;
  double timed_cycles_covariance = 0;
  // Not a sum: what one cheap sample stands for in the thinnest table behind these. Thinning may have left a row
  // without a few of those, which its own variance cannot show. A query sets it.
  double missable_accesses = 0;

  void Add(const ExtraSums& other) {
    dropped_samples += other.dropped_samples;
    scaled_issue_cycles += other.scaled_issue_cycles;
    scaled_translation_cycles += other.scaled_translation_cycles;
    scaled_retire_cycles += other.scaled_retire_cycles;
    timed_variance += other.timed_variance;
    timed_cycles_covariance += other.timed_cycles_covariance;
    missable_accesses = std::max(missable_accesses, other.missable_accesses);
  }
  bool operator==(const ExtraSums&) const = default;
};

struct Measures : CoreSums, ExtraSums {
  // A sample without a latency has all ones for it.
  static Measures OfSample(uint64_t period, uint64_t latency_cycles) {
    Measures one;
    one.SetSample(period, latency_cycles);
    return one;
  }
  // For rows that were counted without their extra sums, and were not thinned.
  static Measures FromCore(const CoreSums& core);

  // Leaves the stages as they are. It has no branch, since it runs for every sample.
  void SetSample(uint64_t period, uint64_t latency_cycles) {
    const uint64_t if_timed = -uint64_t{latency_cycles != ~uint64_t{0}};
    samples = 1;
    weight = latency_cycles & if_timed;
    timed_samples = 1 & if_timed;
    accesses = period;
    scaled_weight = weight * period;
    timed_accesses = period & if_timed;
    const auto all = static_cast<double>(static_cast<int64_t>(accesses));
    const auto timed = static_cast<double>(static_cast<int64_t>(timed_accesses));
    const auto cycles = static_cast<double>(static_cast<int64_t>(scaled_weight));
    accesses_variance = all * all;
    cycles_variance = cycles * cycles;
    timed_variance = timed * timed;
    timed_cycles_covariance = timed * cycles;
    dropped_samples = 0;
  }
  // For a row that had one chance in `factor` of being kept, and was: it now stands for those that were not.
  void ScaleUp(uint64_t factor);
  // Brings an estimated row into line with exact totals. The counts of samples and the estimates of accesses each have
  // their own factor, so that no mean changes.
  void Calibrate(uint64_t new_samples, double accesses_factor);
  // Sets the variances to what they would be if all kept samples were alike.
  void AssumeEqualSamples();

  Measures& operator+=(const Measures& other) {
    CoreSums::Add(other);
    ExtraSums::Add(other);
    return *this;
  }
  // What this has beyond `part`. No sum goes below 0.
  Measures Less(const Measures& part) const;
  bool operator==(const Measures&) const = default;

  // The samples that the estimates really rest on.
  uint64_t kept_samples() const { return samples - dropped_samples; }
  // Rows are ranked by latency, and where there is none by accesses, faults or CPU time.
  auto rank() const { return std::tuple(scaled_weight, accesses, samples); }
  // The first of those that `whole` has.
  uint64_t CostWithin(const Measures& whole) const { return whole.scaled_weight != 0 ? scaled_weight : accesses; }

  // These are in percent, and `whole` includes this.
  Estimate CostShare(const Measures& whole) const;
  Estimate AccessShare(const Measures& whole) const;
  // For some other sum of cycles, such as a stage's, of this and of the whole. Its error is taken to be like the
  // cost's.
  Estimate CyclesShare(uint64_t own_cycles, uint64_t whole_cycles, const Measures& whole) const;

  // In cycles, unless no sample has a latency.
  std::optional<Estimate> MeanLatency() const;
  // Of a sum of cycles that is scaled by period, such as a stage's. Its error is taken to be like the mean latency's.
  Estimate CyclesPerAccess(uint64_t scaled_cycles) const;
  // Accesses, faults or nanoseconds of CPU time, in all or for each second.
  Estimate Accesses(double seconds = 1) const;
  // A sum of cycles that is scaled by period, as it would be without that if all samples had the mean period.
  uint64_t Unscaled(uint64_t scaled_cycles) const;
  uint64_t Scaled(uint64_t cycles) const;
  // How many samples of equal weight would tell as much about shares of accesses.
  double EffectiveSamples() const;
  // The square of `accesses`, less what chance adds to it. It is 0 for a single sample.
  double AccessPairs() const;
};

}  // namespace memd
