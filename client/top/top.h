// `memctl top`.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"

namespace memd {

// `sort_column` is empty for the share. Without a terminal, it prints the view once.
absl::Status Top(const std::string& sort_column, Question question, DebugBackend& backend, Console& console);

}  // namespace memd
