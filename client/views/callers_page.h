// Who called the costliest functions, as a tree for a terminal.

#pragma once

#include "absl/status/statusor.h"
#include "client/render/page.h"
#include "profile/query/backend.h"

namespace memd {

// Takes the times and filters of `query`. Fails if the source has no stacks.
absl::StatusOr<Page> CallersPage(const v1::QueryRequest& query, Backend& backend);

}  // namespace memd
