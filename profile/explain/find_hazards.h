// Findings of accesses that hit the cache and are slow all the same.

#pragma once

#include "absl/status/statusor.h"
#include "profile/explain/survey.h"

namespace memd {

absl::StatusOr<Findings> FindHazards(const Survey& survey);

}  // namespace memd
