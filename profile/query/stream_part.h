// A part of an answer, as a stream carries it.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "profile/query/backend.h"

namespace memd {

// `cursor` is empty for all but a window's last part.
absl::Status SendStreamPart(const v1::Answer& part, bool late, const std::string& cursor, WatchSink sink);

}  // namespace memd
