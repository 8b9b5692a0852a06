// memd's command line.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/serve/endpoints.h"
#include "daemon/sources/live/live_source.h"
#include "daemon/sources/replay.h"

namespace memd {

struct Config {
  // If not empty, the answer to --help or --version, and all there is to do.
  std::string text;

  std::string run_dir;
  std::optional<gid_t> socket_group;
  uint64_t memory_budget_bytes = uint64_t{128} << 20;
  // Empty if history is to stay in memory.
  std::string state_dir;
  bool state_dir_is_default = false;
  uint64_t disk_budget_bytes = uint64_t{1} << 30;

  // If not empty, in place of the source's own.
  std::string host;
  Endpoints::Options endpoints;

  // Rows of detail a second; 0 is all. By default it follows the number of CPUs.
  std::optional<uint32_t> detail_rate;

  LiveSource::Options live;
  // With an empty path, the source is live.
  ReplaySource::Options replay;
  std::string symfs;
};

// Fails with INVALID_ARGUMENT.
absl::StatusOr<Config> ParseConfig(int argc, const char* const* argv);

}  // namespace memd
