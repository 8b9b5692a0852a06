// One page that needs nothing else, not even scripts.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/debug/debug_backend.h"

namespace memd {

// Of the times and filters of `query`, with its limit for each table.
absl::StatusOr<std::string> HtmlReport(const v1::QueryRequest& query, DebugBackend& backend);

}  // namespace memd
