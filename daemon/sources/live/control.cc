#include "daemon/sources/live/control.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace memd {

uint64_t Control::Change(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
  wake_();
  return ++version_;
}

uint64_t Control::PauseFor(absl::Duration length) {
  return Change([&] { pause_end_ = clock_.Uptime() + length; });
}

uint64_t Control::AddHolds(int count) {
  return Change([&] { holds_ += count; });
}

uint64_t Control::Boost(double factor, absl::Duration length) {
  return Change([&] {
    boost_ = factor;
    boost_end_ = clock_.Uptime() + length;
  });
}

bool Control::WaitUntilDone(uint64_t version, absl::Duration timeout) const {
  std::unique_lock lock(mutex_);
  return done_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return done_version_ >= version; });
}

Health Control::health() const {
  constexpr absl::Duration kStalledAfter = absl::Seconds(10);
  const std::lock_guard lock(mutex_);
  Health health = health_;
  const absl::Duration now = clock_.Uptime();
  const auto whole_seconds = [](absl::Duration time) {
    return absl::FormatDuration(absl::Ceil(time, absl::Seconds(1)));
  };
  if (now - reported_ > kStalledAfter) {
    health.state = v1::Status::STATE_BROKEN;
    health.is_stalled = true;
    health.reason = absl::StrCat("the sampling thread has not run for ", whole_seconds(now - reported_));
  } else if (health.state == v1::Status::STATE_PAUSED) {
    health.reason = holds_ > 0
                        ? "until a command that needs the PMU ends"
                        : absl::StrCat("for another ", whole_seconds(std::max(pause_end_ - now, absl::ZeroDuration())));
  }
  return health;
}

Control::Wishes Control::wishes() const {
  const std::lock_guard lock(mutex_);
  const absl::Duration now = clock_.Uptime();
  Wishes wishes{.paused = holds_ > 0 || now < pause_end_, .boost = now < boost_end_ ? boost_ : 1, .version = version_};
  for (const absl::Duration end : {pause_end_, boost_end_}) {
    if (end > now) wishes.change_in = std::min(wishes.change_in, end - now);
  }
  return wishes;
}

void Control::Report(Health health, uint64_t done_version) {
  {
    const std::lock_guard lock(mutex_);
    health_ = std::move(health);
    done_version_ = done_version;
    reported_ = clock_.Uptime();
  }
  done_.notify_all();
}

}  // namespace memd
