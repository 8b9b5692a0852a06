#pragma once

#include "absl/status/status.h"
#include "daemon/config.h"

namespace memd {

// Runs memd until SIGTERM, SIGINT or SIGHUP. The process must have no other thread yet.
absl::Status RunDaemon(const Config& config);

}  // namespace memd
