// The clocks, which tests replace.

#pragma once

#include <chrono>

#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/uptime.h"

namespace memd {

class Clock {
 public:
  virtual ~Clock() = default;

  // Not absl::Now(), which extrapolates from the cycle counter.
  virtual absl::Time Now() const { return absl::FromChrono(std::chrono::system_clock::now()); }
  virtual absl::Duration Uptime() const { return memd::Uptime(); }
  virtual void SleepFor(absl::Duration duration) { absl::SleepFor(duration); }
};

// The start of the second that `time` lies in.
inline absl::Time FloorToSecond(absl::Time time) { return absl::FromUnixSeconds(absl::ToUnixSeconds(time)); }

}  // namespace memd
