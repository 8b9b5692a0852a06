#include "daemon/sources/live/rate_controller.h"

#include <algorithm>
#include <cmath>

namespace memd {
namespace {

// Each change stops and starts every CPU's event, so the period rests while the rate is within this factor.
constexpr double kTolerance = 1.3;
// A quiet second may be a pause, so the period falls by no more than this factor at a time. It rises at once.
constexpr double kFastestFall = 4;
// Beyond this, what the daemon spends is not on samples, and fewer would not help.
constexpr double kLeastAffordable = 0.05;

}  // namespace

RateController::RateController(Options options, PeriodRange range)
    : options_(options),
      range_(range),
      unboosted_period_(static_cast<double>(options.fixed_period != 0 ? options.fixed_period : range.initial)) {}

uint64_t RateController::period() const {
  const auto period = static_cast<uint64_t>(std::llround(unboosted_period_ / boost_));
  // An even period is more likely to keep step with a loop.
  return range_.Nearest(options_.fixed_period == 0 && range_.step == 1 ? period | 1 : period);
}

bool RateController::IsFlooded(uint64_t busiest_cpu_samples) const {
  return options_.fixed_period == 0 &&
         static_cast<double>(busiest_cpu_samples) > 4 * options_.samples_per_second * boost_;
}

void RateController::Update(const Interval& interval) {
  const double seconds = absl::ToDoubleSeconds(interval.length);
  if (options_.fixed_period != 0 || seconds <= 0) return;

  // Spending comes in bursts, so it moves the rate gently, and only over a whole interval.
  if (!IsFlooded(interval.busiest_cpu_samples)) {
    const double spent = absl::ToDoubleSeconds(interval.cpu_time) / seconds / (options_.cpu_budget * boost_);
    affordable_ = std::clamp(affordable_ * std::clamp(1 / std::sqrt(spent), 0.7, 1.2), kLeastAffordable, 1.0);
  }

  const double rate = static_cast<double>(interval.busiest_cpu_samples) / seconds;
  const double ideal = static_cast<double>(period()) * rate / (options_.samples_per_second * affordable_);
  if (ideal < unboosted_period_ * kTolerance && ideal > unboosted_period_ / kTolerance) return;
  const auto least = static_cast<double>(std::max(range_.least, range_.least_steered));
  unboosted_period_ =
      std::clamp(std::max(ideal, unboosted_period_ / kFastestFall), least, static_cast<double>(range_.most));
}

}  // namespace memd
