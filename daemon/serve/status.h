// How the daemon is doing, for gRPC and for Prometheus.

#pragma once

#include <string>

#include "daemon/serve/served.h"
#include "profile/export/counters.h"
#include "proto/memd.pb.h"

namespace memd {

v1::Status DaemonStatus(const Served& served);

// The text of /metrics.
std::string MetricsText(const Served& served, const ProfileCounters& counters);

}  // namespace memd
