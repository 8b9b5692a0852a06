// Holds a PMU's latencies against the CPU time in the ledger. A workload that computes for most of its time has all of
// its latency somewhere too, and only its CPU time shows that none of it matters.

#pragma once

#include <optional>
#include <string>

#include "profile/explain/activity.h"
#include "profile/explain/finding.h"

namespace memd {

// The most of a workload's CPU time, in percent, that `share` percent of all latency in `summary` can take. Latencies
// overlap, so it may exceed 100. It is absent unless the source counts accesses and the ledger has enough CPU time.
std::optional<double> MostOfCpuTime(const v1::Summary& summary, const std::string& workload, double share);

// Adds that percentage to the finding's `what`, if it is known. The first two are of the finding's first host.
void AddCpuShare(const v1::Summary& summary, const Activities& workloads, Finding& finding);

// A note that names the workloads which have no finding and hardly wait for loads, if there are any.
std::optional<std::string> NoteOnUnhinderedWorkloads(const v1::Summary& summary, const Activities& workloads,
                                                     const Findings& findings);

}  // namespace memd
