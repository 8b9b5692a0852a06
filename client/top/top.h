// `memctl top`.

#pragma once

#include "absl/status/status.h"
#include "client/options.h"
#include "client/render/console.h"
#include "profile/backend.h"

namespace memd {

// Without a terminal, it prints the view once.
absl::Status Top(const Options& options, Backend& backend, Console& console);

}  // namespace memd
