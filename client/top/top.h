// `memctl top`.

#pragma once

#include "absl/status/status.h"
#include "client/debug/debug_backend.h"
#include "client/options.h"
#include "client/render/console.h"

namespace memd {

// Without a terminal, it prints the view once.
absl::Status Top(const Options& options, DebugBackend& backend, Console& console);

}  // namespace memd
