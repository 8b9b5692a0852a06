// Charts, as SVG within HTML. Colours come from the classes p0, p1 and so on, one for each place of a Mix.

#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "profile/analysis/timeline.h"
#include "proto/analysis.pb.h"

namespace memd {

std::string EscapeHtml(absl::string_view text);

// Where each level's latency goes over time; without latencies, the rate of samples' accesses.
std::string TimelineChart(const std::vector<TimelineSlice>& slices);

// A histogram for each level, on one axis.
std::string LatencyCharts(const v1::LatencyReport& report);

// The shares of a row's latency.
std::string LevelBar(const Mix& mix);

}  // namespace memd
