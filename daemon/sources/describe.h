// What to tell users about where samples come from.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "decoders/perf/processor.h"
#include "decoders/perf_data/metadata.h"
#include "proto/memd.pb.h"

namespace memd {

// Source.latency_kind, for a Source.kind.
std::string LatencyKind(absl::string_view kind, const perf::Processor& processor);

// Says so if any of the cores has no data source table, or an assumed one.
std::vector<std::string> SpeTableWarnings(std::span<const spe::Core> cores);

v1::Source DescribeRecording(const perf_data::Metadata& metadata);

}  // namespace memd
