// `memctl collect`.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/typed_text.h"
#include "client/backends/open.h"
#include "client/render/console.h"

namespace memd {

struct CollectOptions {
  DaemonAddresses daemons;
  std::string clickhouse;  // A URL.
  std::string table = "memd.windows";
  std::string shard = "0/1";
  v1::Moment since;
  absl::Duration interval = absl::Seconds(10);
  std::optional<uint32_t> max_functions;  // In each window; 0 is all.
  std::optional<HostPort> http;           // For the collector's own metrics.
  bool once = false;
};

// Returns only if it cannot start, or with `once`.
absl::Status Collect(const CollectOptions& options, Console& console);

}  // namespace memd
