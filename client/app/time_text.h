// Times as people type them.

#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "proto/memd.pb.h"

namespace memd {

// "90s", "1h30m", "5 minutes", "2days". Never negative or infinite.
absl::StatusOr<absl::Duration> ParseLength(absl::string_view text);

// A length of time ago, "now", the latest "03:10" or "03:10:30", or an ISO date with or without time and zone.
absl::StatusOr<v1::Moment> ParseMoment(absl::string_view text, absl::Time now, absl::TimeZone zone);

}  // namespace memd
