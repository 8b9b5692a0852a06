#include "daemon/sources/live/control.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace memd {

uint64_t Control::Announce() {
  wake_();
  return ++version_;
}

uint64_t Control::PauseFor(absl::Duration length) {
  const MutexLock lock(mutex_);
  pause_end_ = clock_.Uptime() + length;
  return Announce();
}

uint64_t Control::AddHolds(int count) {
  const MutexLock lock(mutex_);
  holds_ += count;
  return Announce();
}

uint64_t Control::Boost(double factor, absl::Duration length) {
  const MutexLock lock(mutex_);
  boost_ = factor;
  boost_end_ = clock_.Uptime() + length;
  return Announce();
}

bool Control::WaitUntilDone(uint64_t version, absl::Duration timeout) const {
  MutexLock lock(mutex_);
  return lock.Wait(done_, timeout, [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return done_version_ >= version; });
}

Health Control::health() const {
  constexpr absl::Duration kStalledAfter = absl::Seconds(10);  // It reports once a second.
  const MutexLock lock(mutex_);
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

Control::Settings Control::settings() const {
  const MutexLock lock(mutex_);
  const absl::Duration now = clock_.Uptime();
  Settings settings{
      .paused = holds_ > 0 || now < pause_end_, .boost = now < boost_end_ ? boost_ : 1, .version = version_};
  for (const absl::Duration end : {pause_end_, boost_end_}) {
    if (end > now) settings.change_in = std::min(settings.change_in, end - now);
  }
  return settings;
}

void Control::Report(Health health, uint64_t done_version) {
  {
    const MutexLock lock(mutex_);
    health_ = std::move(health);
    done_version_ = done_version;
    reported_ = clock_.Uptime();
  }
  done_.notify_all();
}

}  // namespace memd
