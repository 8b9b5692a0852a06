// `memctl top`.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/debug/debug_backend.h"
#include "client/render/console.h"

namespace memd {

struct TopOptions {
  v1::QueryRequest query;   // Its times and filters.
  std::string sort_column;  // Empty for the share.
  std::string file;         // Empty for daemons.
};

// Without a terminal, it prints the view once.
absl::Status Top(const TopOptions& options, DebugBackend& backend, Console& console);

}  // namespace memd
