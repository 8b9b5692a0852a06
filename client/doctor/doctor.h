// `memctl doctor`.

#pragma once

#include "absl/status/status.h"
#include "client/backends/daemon_client.h"
#include "client/render/console.h"
#include "client/render/format.h"

namespace memd {

struct DoctorOptions {
  Format format = Format::kTable;
  bool self_test = false;
};

// Fails if it finds a problem. If `daemon` is there, the self-test pauses it, to have the PMU.
absl::Status Doctor(const DoctorOptions& options, DaemonClient& daemon, Console& console);

}  // namespace memd
