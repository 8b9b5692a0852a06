// `memctl snapshot`.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "profile/query/backend.h"

namespace memd {

// `output` is a path, or "-" for standard output.
absl::Status Snapshot(const std::string& output, const Question& question, Backend& backend, Console& console);

}  // namespace memd
