// `memctl pause` and `memctl boost`.

#pragma once

#include "absl/status/statusor.h"
#include "client/daemon_client.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

// Returns the exit status of the command that it ran, or 0.
absl::StatusOr<int> Pause(const Options& options, DaemonClient& daemon, Console& console);

absl::Status Boost(const Options& options, DaemonClient& daemon, Console& console);

}  // namespace memd
