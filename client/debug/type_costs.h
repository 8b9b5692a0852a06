// Adds up samples by the struct and member that they accessed.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/debug/debug_keys.h"
#include "profile/analysis/type_profile.h"
#include "profile/query/backend.h"

namespace memd {

// As TypeProfiler::ProfileTypes().
absl::StatusOr<TypeProfiles> CountCostsByMember(const v1::QueryRequest& query, absl::string_view name, Backend& backend,
                                                DebugKeys& keys);

}  // namespace memd
