// Charts, as SVG within HTML. Colours come from the classes p0, p1 and so on, by Partition::Part::color.

#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "client/views/breakdown.h"
#include "client/views/markup.h"
#include "proto/analysis.pb.h"

namespace memd {

// These two take an index into Breakdown::Costs().
size_t ColorOfPart(const Partition& partition, size_t part);
absl::string_view NameOfPart(const Partition& partition, size_t part);

// A histogram for each level, on one axis.
std::string LatencyCharts(const v1::LatencyReport& report);

// The parts of a row's cost.
std::string CostBar(const Partition& partition, const Breakdown& row, const Measures& whole);

}  // namespace memd
