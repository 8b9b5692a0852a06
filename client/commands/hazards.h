// `memctl hazards`.

#pragma once

#include "absl/status/status.h"
#include "client/commands/question.h"
#include "profile/query/backend.h"

namespace memd {

absl::Status Hazards(const Question& question, Backend& backend, Console& console);

}  // namespace memd
