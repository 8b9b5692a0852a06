// Findings as Prometheus's gauges, by workload and kind.

#pragma once

#include <prometheus/metric_family.h>

#include <vector>

#include "proto/analysis.pb.h"

namespace memd {

std::vector<prometheus::MetricFamily> FindingGauges(const v1::ExplainReport& report);

}  // namespace memd
