// Refuses a key that windows do not keep, and gives a command that works instead.

#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/commands/question.h"

namespace memd {

// For a daemon or a snapshot. `arguments` are memctl's, as they were typed.
absl::Status CheckKeysAreKept(const Question& question, const std::vector<std::string>& arguments);

}  // namespace memd
