// The daemons that the user names.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace memd {

// Gives "unix:PATH" or "HOST:PORT", the same for each way to spell it.
absl::StatusOr<std::string> ParseTarget(absl::string_view text);

// Those that were given singly and those in the files, in order and each once.
absl::StatusOr<std::vector<std::string>> ReadTargets(const std::vector<std::string>& given,
                                                     const std::vector<std::string>& files);

}  // namespace memd
