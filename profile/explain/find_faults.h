// Findings for the source that samples page faults.

#pragma once

#include "absl/status/statusor.h"
#include "profile/explain/survey.h"

namespace memd {

absl::StatusOr<Findings> FindFaults(const Survey& survey);

}  // namespace memd
