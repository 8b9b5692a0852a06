// `report --format folded`: a stack and its cost on each line, as flame graph tools take it.

#pragma once

#include "absl/status/status.h"
#include "client/commands/question.h"

namespace memd {

// The values of the question's own keys become each stack's outermost frames.
absl::Status WriteFolded(const Question& question, Backend& backend, Console& console);

}  // namespace memd
