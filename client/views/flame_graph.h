// Where the cost is by call stack, as a picture for the page.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"

namespace memd {

// SVG and a note, with no script. Takes the times and filters of `query`. Fails if the source has no stacks.
absl::StatusOr<std::string> FlameGraphHtml(const v1::QueryRequest& query, Backend& backend);

}  // namespace memd
