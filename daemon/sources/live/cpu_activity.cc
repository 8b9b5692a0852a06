#include "daemon/sources/live/cpu_activity.h"

#include <utility>

namespace memd {
namespace {

// A CPU is idle if it ran for at most 1% of the time between two reviews.
constexpr absl::Duration kMostBusyTimeWhenIdle = absl::Milliseconds(10 * CpuActivity::kTicksPerReview);
// The kernel measures busy time by its tick, and so may miss very short work.
constexpr int kMostTicksBetweenVisits = 60;

}  // namespace

void CpuActivity::NoteSamples(uint64_t samples) {
  samples_since_tick_ += samples;
  samples_since_review_ += samples;
  if (!is_quiet()) is_idle_ = false;
}

void CpuActivity::Wake() {
  is_idle_ = false;
  has_baseline_ = false;
  had_side_band_ = true;
}

void CpuActivity::Review(std::optional<absl::Duration> busy_since_boot) {
  const std::optional<absl::Duration> before = std::exchange(busy_since_boot_, busy_since_boot);
  const bool is_measured = before && busy_since_boot;
  recent_busy_time_ = is_measured ? *busy_since_boot - *before : absl::ZeroDuration();
  is_idle_ = is_measured ? is_quiet() && recent_busy_time_ <= kMostBusyTimeWhenIdle : samples_since_review_ == 0;
  if (!std::exchange(has_baseline_, true)) is_idle_ = false;  // It has had no time to give samples.
  has_run_ |= !is_measured || recent_busy_time_ > absl::ZeroDuration();
  samples_since_review_ = 0;
  is_reviewed_ = true;
}

CpuActivity::Visit CpuActivity::Tick() {
  const bool is_reviewed = std::exchange(is_reviewed_, false);
  const bool had_side_band = std::exchange(had_side_band_, false);
  const bool had_samples = std::exchange(samples_since_tick_, 0) > 0;
  // That is the only sign of a CPU that went offline and came back.
  const bool fell_silent = std::exchange(expects_samples_, had_samples) && !had_samples;
  has_run_ |= had_side_band;
  ++ticks_since_visit_;
  if (is_idle_ && !(is_reviewed && has_run_) && ticks_since_visit_ < kMostTicksBetweenVisits) return {};
  has_run_ = false;
  ticks_since_visit_ = 0;
  return {.samplers = true, .listener = is_idle_ || is_reviewed || had_side_band || fell_silent};
}

}  // namespace memd
