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
// Spending comes in bursts, so one interval moves the affordable share by a factor between these.
constexpr double kFastestCut = 0.7, kFastestRecovery = 1.2;
// Reading a large binary is costly once, and fewer samples would not make it cheaper. So unspent budget is saved for
// such bursts, up to this many seconds' worth.
constexpr double kSavedOverSeconds = 20;
// The period rises before its turn once this many seconds' worth of samples have come.
constexpr double kFloodSeconds = 4;

}  // namespace

RateController::RateController(Options options, PeriodRange range)
    : options_(options),
      range_(range),
      samples_per_second_(options.samples_per_second > 0 ? options.samples_per_second
                                                         : range.default_samples_per_second),
      unboosted_period_(range.is_time ? PeriodOfTime() : static_cast<double>(range.initial)),
      saved_seconds_(kSavedOverSeconds * options.cpu_budget) {
  if (options.fixed_period != 0) unboosted_period_ = static_cast<double>(options.fixed_period);
}

double RateController::PeriodOfTime() const {
  return absl::ToDoubleNanoseconds(absl::Seconds(1)) / (samples_per_second_ * affordable_);
}

uint64_t RateController::period() const {
  const auto period = static_cast<uint64_t>(std::llround(unboosted_period_ / boost_));
  // An even period is more likely to keep step with a loop.
  return range_.Nearest(options_.fixed_period == 0 && range_.step == 1 && !range_.is_time ? period | 1 : period);
}

bool RateController::IsFlooded(uint64_t busiest_cpu_samples) const {
  return options_.fixed_period == 0 &&
         static_cast<double>(busiest_cpu_samples) > kFloodSeconds * samples_per_second_ * boost_;
}

void RateController::Update(const Interval& interval) {
  const double seconds = absl::ToDoubleSeconds(interval.length);
  if (options_.fixed_period != 0 || seconds <= 0) return;

  // A flood ends an interval early, which then says little about spending.
  if (!IsFlooded(interval.busiest_cpu_samples)) {
    const double allowed = seconds * options_.cpu_budget * boost_;
    const double used = absl::ToDoubleSeconds(interval.cpu_time);
    const double forgiven = std::min(saved_seconds_, used - allowed);  // Negative for what is left over.
    saved_seconds_ = std::min(saved_seconds_ - forgiven, kSavedOverSeconds * options_.cpu_budget);
    const double spent = (used - std::max(forgiven, 0.0)) / allowed;
    affordable_ = std::clamp(affordable_ * std::clamp(1 / std::sqrt(spent), kFastestCut, kFastestRecovery),
                             kLeastAffordable, 1.0);
  }

  if (range_.is_time) {
    // Over budget it has to give way at once, as nothing else will; the way back can wait until it is worth a change.
    const double ideal = PeriodOfTime();
    if (ideal > unboosted_period_ || ideal < unboosted_period_ / kTolerance || !is_limited()) unboosted_period_ = ideal;
    return;
  }
  const double rate = static_cast<double>(interval.busiest_cpu_samples) / seconds;
  const double ideal = static_cast<double>(period()) * rate / (samples_per_second_ * affordable_);
  if (ideal < unboosted_period_ * kTolerance && ideal > unboosted_period_ / kTolerance) return;
  const auto least = static_cast<double>(std::max(range_.least, range_.least_steered));
  unboosted_period_ =
      std::clamp(std::max(ideal, unboosted_period_ / kFastestFall), least, static_cast<double>(range_.most));
}

}  // namespace memd
