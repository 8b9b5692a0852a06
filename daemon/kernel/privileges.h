// What the daemon does with its privileges before it gives them up.

#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace memd {

// Lifts the limits on descriptors and locked memory as far as this process may. Returns the latter.
uint64_t RaiseLimits(uint64_t locked_bytes);

// For good, keeps only the capabilities whose bits are set in `kept`. Capabilities belong to a thread, so the process
// must have no other.
absl::Status KeepCapabilities(uint64_t kept);

}  // namespace memd
