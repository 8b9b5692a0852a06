// `memctl pause` and `memctl boost`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/backends/daemon_client.h"
#include "client/render/console.h"

namespace memd {

// One or the other.
struct PauseOptions {
  std::optional<absl::Duration> length;
  std::vector<std::string> command;
};

// Returns the exit status of the command that it ran, or 0.
absl::StatusOr<int> Pause(const PauseOptions& options, DaemonClient& daemon, Console& console);

struct BoostOptions {
  absl::Duration length = absl::Seconds(30);
  uint32_t factor = 0;  // 0 leaves it to the daemon.
};

absl::Status Boost(const BoostOptions& options, DaemonClient& daemon, Console& console);

}  // namespace memd
