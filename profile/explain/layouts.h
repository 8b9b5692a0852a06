// Traces cache misses to structs whose hot members lie on more cache lines than they need.

#pragma once

#include "absl/status/statusor.h"
#include "profile/analysis/type_profile.h"
#include "profile/explain/finding.h"

namespace memd {

// Gives the parts of `misses` that layouts cause as findings of their own, and leaves the rest there. Its sites have
// their fields. `query` selects the cache misses of its workload, and `arguments` is what follows `memctl layout TYPE`.
absl::StatusOr<Findings> SplitOffLayouts(TypeProfiler& types, const v1::QueryRequest& query,
                                         absl::string_view arguments, Finding& misses);

}  // namespace memd
