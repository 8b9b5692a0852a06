// The daemon's pipeline without the daemon: answers questions about a recording.

#pragma once

#include <memory>

#include "daemon/engine/engine_options.h"
#include "profile/query/backend.h"

namespace memd {

// A question reads the recording anew unless it was announced with Expect(), and counts only the keys asked for. Times
// are the recording's own, taken as times since 1970, and a time `ago` counts back from its last sample.
std::unique_ptr<Backend> NewEngine(EngineOptions options);

// The same for a recording, or else a snapshot.
absl::StatusOr<std::unique_ptr<Backend>> OpenFile(EngineOptions options);

}  // namespace memd
