// systemd's notification protocol.

#pragma once

#include "absl/strings/string_view.h"

namespace memd {

// Sends lines such as "READY=1", if a service manager is listening.
void NotifyManager(absl::string_view lines);

}  // namespace memd
