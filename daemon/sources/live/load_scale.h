// Intel's load event counts only the loads that the hardware has picked at random, and how many it picks depends on the
// program. A second counter counts all loads. Their ratio gives each sample its weight, and the event its period.

#pragma once

#include <algorithm>
#include <cstdint>

namespace memd {

class LoadScale {
 public:
  // Takes both counters' totals.
  void Measure(uint64_t all_loads, uint64_t picked_loads) {
    if (picked_loads - picked_loads_ < kLeastMeasuredPicks) return;
    ratio_ = static_cast<double>(all_loads - all_loads_) / static_cast<double>(picked_loads - picked_loads_);
    ratio_ = std::max(ratio_, 1.0);
    all_loads_ = all_loads;
    picked_loads_ = picked_loads;
    const double divisor = std::min(ratio_, kMostDivisor);
    if (divisor > divisor_ * kTolerance || divisor < divisor_ / kTolerance) divisor_ = divisor;
  }

  bool is_measured() const { return picked_loads_ != 0; }
  // How many loads each picked one has lately stood for.
  double ratio() const { return ratio_; }
  // The period, in picked loads, that gives a sample for about every `loads` loads. It is odd, to keep step with no
  // loop.
  uint64_t PeriodFor(uint64_t loads) const {
    return std::max(static_cast<uint64_t>(static_cast<double>(loads) / divisor_), kLeastPeriod) | 1;
  }

 private:
  static constexpr uint64_t kLeastMeasuredPicks = 16, kLeastPeriod = 31;
  // The next program may have its loads picked far more often, and must not drown in samples.
  static constexpr double kMostDivisor = 64;
  // A new period stops and starts the event, so it waits until the ratio has moved by this factor.
  static constexpr double kTolerance = 1.5;

  uint64_t all_loads_ = 0;
  uint64_t picked_loads_ = 0;
  double ratio_ = 1;
  double divisor_ = 1;
};

}  // namespace memd
