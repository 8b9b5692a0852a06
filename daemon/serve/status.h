// How the daemon is doing, for gRPC and for Prometheus.

#pragma once

#include <prometheus/metric_family.h>

#include <string>
#include <vector>

#include "daemon/serve/served.h"
#include "proto/memd.pb.h"

namespace memd {

v1::Status DaemonStatus(const Served& served);

// The text of /metrics: the daemon's own figures, after those of the profile.
std::string MetricsText(const Served& served, std::vector<prometheus::MetricFamily> profile);

}  // namespace memd
