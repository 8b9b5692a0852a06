// `memctl collect`.

#pragma once

#include "absl/status/status.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

// Returns only if it cannot start, or with --once.
absl::Status Collect(const Options& options, Console& console);

}  // namespace memd
