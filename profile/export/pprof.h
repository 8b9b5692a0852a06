// A profile for pprof, Parca and Pyroscope.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/query/backend.h"

namespace memd {

struct PprofOptions {
  // For a server that makes a series of each set of labels, as Pyroscope does.
  static PprofOptions FewLabels() { return {.labels = {"workload"}}; }

  // Both are among the names in this first list. Those that the source cannot tell are left out.
  std::vector<std::string> labels = {"workload", "op", "level", "hops", "snoop", "tlb", "footprint"};
  // They become each stack's outermost frames, such as "level:RAM", for a server that drops labels, as Parca does.
  std::vector<std::string> frames = {};
  // Whether the backend has the key `srcline`. Without lines, pprof can find them from the instructions' offsets.
  bool has_source_lines = false;
};

struct Pprof {
  std::string gzipped;
  v1::Summary summary;
};

// Takes the times and filters of `query`. Rows beyond its limit keep their labels, and their function becomes "other".
absl::StatusOr<Pprof> MakePprof(const v1::QueryRequest& query, Backend& backend, const PprofOptions& options = {});

}  // namespace memd
