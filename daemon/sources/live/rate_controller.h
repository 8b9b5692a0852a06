// Steers the period so that the busiest CPU gives the wanted number of samples a second, within a CPU budget. All CPUs
// have the same period, so that samples from different ones weigh the same.

#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

class RateController {
 public:
  struct Options {
    uint64_t fixed_period = 0;      // If not 0, there is no steering.
    double samples_per_second = 0;  // 0 is the source's default.
    double cpu_budget = 0.02;       // In cores.
  };
  // What happened since the last Update().
  struct Interval {
    absl::Duration length;
    uint64_t busiest_cpu_samples = 0;
    absl::Duration cpu_time;
  };

  RateController(Options options, PeriodRange range);

  uint64_t period() const;

  // Multiplies the rate and the budget, at once; 1 is normal.
  void SetBoost(double factor) { boost_ = factor; }

  // Whether so many samples have come that Update() should not wait for its turn.
  bool IsFlooded(uint64_t busiest_cpu_samples) const;
  void Update(const Interval& interval);

  // Whether the budget is holding the rate down.
  bool is_limited() const { return affordable_ < 1; }

 private:
  // The period that gives the affordable rate, for a period of nanoseconds.
  double PeriodOfTime() const;

  const Options options_;
  const PeriodRange range_;
  const double samples_per_second_;
  double boost_ = 1;
  double affordable_ = 1;  // The share of the wanted rate that the budget allows.
  double unboosted_period_;
  double saved_seconds_;  // Of CPU time.
};

}  // namespace memd
