// Makes one report of many hosts' reports, and finds the hosts that differ from their like.

#pragma once

#include <string>
#include <vector>

#include "profile/explain/activity.h"
#include "profile/explain/evidence_command.h"
#include "proto/analysis.pb.h"

namespace memd {

struct HostReport {
  std::string name;
  Address address;
  v1::ExplainReport report;
  Activities workloads;
};

// Shares become shares of the whole fleet, and a problem that several hosts have becomes one finding. `hosts` is not
// empty. `asked` has the times and filters.
v1::ExplainReport JoinHosts(std::vector<HostReport> hosts, const v1::QueryRequest& asked);

}  // namespace memd
