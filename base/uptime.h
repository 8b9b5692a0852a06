// The clock for waits and deadlines.

#pragma once

#include <chrono>

#include "absl/time/time.h"

namespace memd {

// It never steps, so a deadline holds when the wall clock is set.
inline absl::Duration Uptime() { return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

}  // namespace memd
