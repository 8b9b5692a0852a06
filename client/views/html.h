// One page that needs nothing else, not even scripts.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/debug/debug_backend.h"
#include "profile/explain/evidence_command.h"

namespace memd {

// Takes the times and filters of `query`, and its limit for each table. `address` is for the findings' commands.
absl::StatusOr<std::string> HtmlReport(const v1::QueryRequest& query, const Address& address, DebugBackend& backend);

}  // namespace memd
