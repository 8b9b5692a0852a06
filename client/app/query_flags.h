// The flags that choose and group samples, as they were typed, and the query that they stand for.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/memd.pb.h"

namespace memd {

struct QueryFlags {
  std::string since = {};
  std::string until = {};
  std::string at = {};
  std::vector<std::string> filters = {};
  std::vector<std::string> keys = {};  // Each may hold several, separated by commas.
  bool no_demangle = false;
};

// A time of day is the latest such before `now`.
absl::StatusOr<v1::QueryRequest> MakeQuery(const QueryFlags& flags, absl::Time now);

// Replaces the times of `flags` with `range`, which is "FROM..TO". Either end may be left out.
absl::Status SetRange(const std::string& range, QueryFlags& flags);

}  // namespace memd
