// What to tell users about where samples come from.

#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "decoders/perf/processor.h"
#include "decoders/perf_data/metadata.h"
#include "proto/memd.pb.h"

namespace memd {

// Source.latency_kind, for a Source.kind.
std::string LatencyKind(absl::string_view kind, const perf::Processor& processor);

v1::Source DescribeRecording(const perf_data::Metadata& metadata);

}  // namespace memd
