#include "profile/schema/measures.h"

#include <algorithm>
#include <cmath>

namespace memd {
namespace {

// A normal variable lies within this many standard deviations 95 times in 100.
constexpr double kZ = 1.96;

double Real(uint64_t sum) { return static_cast<double>(sum); }
double Quotient(double a, double b) { return b == 0 ? 0 : a / b; }

uint64_t Rounded(double value) {
  constexpr double kLargest = 1.8e19;  // Just below 2^64. Only a crafted file gets there.
  return static_cast<uint64_t>(std::min(value + 0.5, kLargest));
}

// A sum of weighted samples, and its variance.
struct Sum {
  double value;
  double variance;
};

// With fewer samples than this, a row may consist of dear ones alone by chance.
constexpr double kFewSamples = 10;

// The margin is the distance to the farther end of Wilson's interval, which unlike the normal one holds for a few
// samples and for shares near 0 and 100%.
Estimate Share(Sum part, Sum whole, const Measures& of_part, const Measures& of_whole) {
  const bool is_part_thinned = of_part.dropped_samples > 0;
  if (whole.value == 0) return {};
  const double share = std::min(part.value / whole.value, 1.0);
  const Sum typical = part.variance > 0 ? part : whole;
  if (typical.variance <= 0 || typical.value == 0) return {100 * share, 0};
  const double trials = whole.value * typical.value / typical.variance;
  // An exact whole does not tell how thin the other rows are, so they are taken to be like this one.
  const double rest_variance =
      std::max(whole.variance - part.variance, is_part_thinned ? Quotient(part.variance * (1 - share), share) : 0);
  const double variance =
      ((1 - share) * (1 - share) * part.variance + share * share * rest_variance) / (whole.value * whole.value);
  const double pull = kZ * kZ / trials;
  const double half_width = kZ * std::sqrt(variance + pull / (4 * trials)) / (1 + pull);
  const double shift = std::abs(0.5 - share) * pull / (1 + pull);
  // Samples that the rest lacks would lower the share, and those that the part lacks would raise it. A rare
  // class is thinned less, by about the square root of its share.
  const double missable = std::max(of_part.missable_accesses, of_whole.missable_accesses);
  const double missed = kZ * Quotient(missable, Real(of_whole.accesses)) *
                        (of_part.EffectiveSamples() < kFewSamples ? 1 : std::sqrt(share));
  return {100 * share, 100 * std::min(std::hypot(half_width + shift, missed), 1.0)};
}

Sum AccessesOf(const Measures& measures) { return {Real(measures.accesses), measures.accesses_variance}; }
Sum CyclesOf(const Measures& measures) { return {Real(measures.scaled_weight), measures.cycles_variance}; }

// `cycles`, with the relative error of the latency, or where there is none of the accesses.
Sum LikeCost(uint64_t cycles, const Measures& measures) {
  const Sum cost = measures.scaled_weight != 0 ? CyclesOf(measures) : AccessesOf(measures);
  const double factor = Quotient(Real(cycles), cost.value);
  return {Real(cycles), factor * factor * cost.variance};
}

}  // namespace

Measures Measures::FromCore(const CoreSums& core) {
  Measures all{core, {}};
  // Without thinning, a sample's weight is its period, which has nothing to do with its latency.
  const double mean_weight = Quotient(core.accesses_variance, Real(core.accesses));
  all.timed_variance = mean_weight * Real(core.timed_accesses);
  all.timed_cycles_covariance = mean_weight * Real(core.scaled_weight);
  return all;
}

void Measures::ScaleUp(uint64_t factor) {
  // Horvitz and Thompson's estimate of the variance: the row's own, scaled up, and that of the choice to keep it.
  const auto grow = [k = Real(factor)](double& covariance, uint64_t a, uint64_t b) {
    covariance = k * covariance + k * (k - 1) * Real(a) * Real(b);
  };
  grow(accesses_variance, accesses, accesses);
  grow(cycles_variance, scaled_weight, scaled_weight);
  grow(timed_variance, timed_accesses, timed_accesses);
  grow(timed_cycles_covariance, timed_accesses, scaled_weight);
  dropped_samples += (factor - 1) * samples;
  for (uint64_t* sum : {&samples, &weight, &timed_samples, &accesses, &scaled_weight, &timed_accesses,
                        &scaled_issue_cycles, &scaled_translation_cycles, &scaled_retire_cycles}) {
    *sum *= factor;
  }
}

void Measures::Calibrate(uint64_t new_samples, double accesses_factor) {
  const double samples_factor = Quotient(Real(new_samples), Real(samples));
  dropped_samples = new_samples - std::min(kept_samples(), new_samples);
  samples = new_samples;
  for (uint64_t* sum : {&weight, &timed_samples}) *sum = Rounded(Real(*sum) * samples_factor);
  for (uint64_t* sum : {&accesses, &scaled_weight, &timed_accesses, &scaled_issue_cycles, &scaled_translation_cycles,
                        &scaled_retire_cycles}) {
    *sum = Rounded(Real(*sum) * accesses_factor);
  }
  for (double* variance : {&accesses_variance, &cycles_variance, &timed_variance, &timed_cycles_covariance})
    *variance *= accesses_factor * accesses_factor;
}

void Measures::AssumeEqualSamples() {
  const double per_kept = Quotient(1, Real(kept_samples()));
  const double per_timed =
      timed_samples == samples ? per_kept : Quotient(per_kept * Real(samples), Real(timed_samples));
  accesses_variance = Real(accesses) * Real(accesses) * per_kept;
  cycles_variance = Real(scaled_weight) * Real(scaled_weight) * per_timed;
  timed_variance = Real(timed_accesses) * Real(timed_accesses) * per_timed;
  timed_cycles_covariance = Real(timed_accesses) * Real(scaled_weight) * per_timed;
}

Measures Measures::Less(const Measures& part) const {
  Measures rest = *this;
  const auto subtract = [&](auto... members) { ((rest.*members -= std::min(rest.*members, part.*members)), ...); };
  subtract(&Measures::samples, &Measures::weight, &Measures::timed_samples, &Measures::accesses,
           &Measures::scaled_weight, &Measures::timed_accesses, &Measures::accesses_variance,
           &Measures::cycles_variance, &Measures::dropped_samples, &Measures::scaled_issue_cycles,
           &Measures::scaled_translation_cycles, &Measures::scaled_retire_cycles, &Measures::timed_variance,
           &Measures::timed_cycles_covariance);
  rest.dropped_samples = std::min(rest.dropped_samples, rest.samples);
  return rest;
}

Estimate Measures::CostShare(const Measures& whole) const {
  if (whole.scaled_weight == 0) return AccessShare(whole);
  // Samples without a latency, such as stores, have no share of it however many more are taken.
  return timed_samples == 0 ? Estimate{} : Share(CyclesOf(*this), CyclesOf(whole), *this, whole);
}

Estimate Measures::AccessShare(const Measures& whole) const {
  return Share(AccessesOf(*this), AccessesOf(whole), *this, whole);
}

Estimate Measures::CyclesShare(uint64_t own_cycles, uint64_t whole_cycles, const Measures& whole) const {
  return Share(LikeCost(own_cycles, *this), LikeCost(whole_cycles, whole), *this, whole);
}

std::optional<Estimate> Measures::MeanLatency() const {
  if (timed_accesses == 0) return std::nullopt;
  const double timed = Real(timed_accesses);
  const double mean = Real(scaled_weight) / timed;
  const double spread = cycles_variance - 2 * mean * timed_cycles_covariance + mean * mean * timed_variance;
  // Latencies have a long tail, and a few samples that happen to agree must not pass for an exact mean.
  const double unseen = mean * kZ * kZ * std::max(timed_variance / timed, missable_accesses) / timed;
  return Estimate{mean, kZ * std::sqrt(std::max(spread, 0.0)) / timed + unseen};
}

Estimate Measures::CyclesPerAccess(uint64_t scaled_cycles) const {
  const double value = Quotient(Real(scaled_cycles), Real(accesses));
  const Estimate like = MeanLatency().value_or(Accesses());
  return {value, value * Quotient(like.margin, like.value)};
}

Estimate Measures::Accesses(double seconds) const {
  // The upper end of the score interval of a Poisson count.
  const double mean_weight = std::max(Quotient(accesses_variance, Real(accesses)), missable_accesses);
  const double pull = kZ * mean_weight / 2;
  const double margin = kZ * (pull + std::sqrt(accesses_variance + pull * pull));
  return {Quotient(Real(accesses), seconds), Quotient(margin, seconds)};
}

uint64_t Measures::Unscaled(uint64_t scaled_cycles) const {
  return scaled_cycles == 0 ? 0 : Rounded(Real(scaled_cycles) * Quotient(Real(samples), Real(accesses)));
}

uint64_t Measures::Scaled(uint64_t cycles) const {
  return cycles == 0 ? 0 : Rounded(Real(cycles) * Quotient(Real(accesses), Real(samples)));
}

double Measures::EffectiveSamples() const { return Quotient(Real(accesses) * Real(accesses), accesses_variance); }

double Measures::AccessPairs() const { return std::max(Real(accesses) * Real(accesses) - accesses_variance, 0.0); }

}  // namespace memd
