// `memctl layout`: a struct's members, what each costs, and a better order for them.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "client/debug/debug_backend.h"

namespace memd {

absl::Status Layout(const std::string& type, const Question& question, DebugBackend& backend, Console& console);

}  // namespace memd
