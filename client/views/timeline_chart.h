// The page's timeline: the cost in each second, by workload and by part, and who owns each spike.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/views/breakdown.h"
#include "profile/query/backend.h"

namespace memd {

// Announces its question, so that a file answers it in a pass that it makes anyway.
void ExpectTimeline(const v1::QueryRequest& query, const Partition& partition, Backend& backend);

// Empty if the samples have no times, or all fall into one slice.
absl::StatusOr<std::string> TimelineHtml(const v1::QueryRequest& query, const Partition& partition, Backend& backend);

}  // namespace memd
