// What this machine can sample, found with the daemon's own checks but without a daemon.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/engine/doctor_finding.h"
#include "profile/query/query.h"

namespace memd {

class Machine;
class ResolverLink;
struct Kernel;

// As the calling process. The first form is for this machine; `for_bug_report` adds the versions and the events' attrs.
std::vector<Finding> Examine(bool for_bug_report);
std::vector<Finding> Examine(const Machine& machine, Kernel kernel, ResolverLink& resolver,
                             uint64_t memlock_limit_bytes, uint64_t file_limit);

// Turns sampling on or off, and returns when that is in force.
using SamplingSwitch = absl::FunctionRef<void(bool on)>;

struct DenseSampling {
  v1::Answer answer;
  double default_samples_per_second = 0;  // What the daemon steers this source toward.
  std::vector<Finding> findings;          // On losses, and on what the sampling did to the host.
};

// Samples this machine densely with its best source while `work` runs, and answers `request` about that time.
absl::StatusOr<DenseSampling> SampleDuring(absl::FunctionRef<void(SamplingSwitch)> work,
                                           const v1::QueryRequest& request);

}  // namespace memd
