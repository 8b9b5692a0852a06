// `memctl doctor`.

#pragma once

#include "absl/status/status.h"
#include "client/daemon_client.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

// Fails if it finds a problem. If `daemon` is there, the self-test pauses it, to have the PMU.
absl::Status Doctor(const Options& options, DaemonClient& daemon, Console& console);

}  // namespace memd
