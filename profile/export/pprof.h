// A profile for pprof, Parca and Pyroscope.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"

namespace memd {

struct Pprof {
  std::string gzipped;
  v1::Summary summary;
};

// Takes the times and filters of `query`. Rows beyond its limit keep their labels, and their function becomes "other".
absl::StatusOr<Pprof> MakePprof(const v1::QueryRequest& query, Backend& backend);

}  // namespace memd
