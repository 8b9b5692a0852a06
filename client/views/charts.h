// Charts, as SVG within HTML. Colours come from the classes p0, p1 and so on, by Partition::Part::color.

#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "client/views/breakdown.h"
#include "proto/analysis.pb.h"

namespace memd {

std::string EscapeHtml(absl::string_view text);

struct ChartSlice {
  v1::Summary summary;
  Breakdown sums;
};

// The cost in each second, by part.
std::string TimelineChart(const Partition& partition, std::vector<ChartSlice> slices);

// A histogram for each level, on one axis.
std::string LatencyCharts(const v1::LatencyReport& report);

// The parts of a row's cost.
std::string CostBar(const Partition& partition, const Breakdown& row, const Measures& whole);

}  // namespace memd
