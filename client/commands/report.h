// `memctl report`.

#pragma once

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"

namespace memd {

absl::Status Report(const Question& question, DebugBackend& backend, Console& console);

}  // namespace memd
