// The clocks, which tests replace.

#pragma once

#include <chrono>

#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace memd {

class Clock {
 public:
  virtual ~Clock() = default;

  // Not absl::Now(), which extrapolates from the cycle counter.
  virtual absl::Time Now() const { return absl::FromChrono(std::chrono::system_clock::now()); }
  // Never steps, so deadlines hold when the wall clock is set.
  virtual absl::Duration Uptime() const {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }
  virtual void SleepFor(absl::Duration duration) { absl::SleepFor(duration); }
};

// The start of the second that `time` lies in.
inline absl::Time FloorToSecond(absl::Time time) { return absl::FromUnixSeconds(absl::ToUnixSeconds(time)); }

}  // namespace memd
