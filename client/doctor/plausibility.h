// Holds what the hardware said about the workloads against what they are known to do.

#pragma once

#include <vector>

#include "absl/time/time.h"
#include "daemon/engine/doctor.h"
#include "proto/memd.pb.h"

namespace memd {

// What to ask about the process that ran them.
v1::QueryRequest SelfTestQuery(uint32_t pid);

// The bounds are wide: they catch a wrong table or a dead PMU, not a slow machine.
std::vector<Finding> JudgePlausibility(const v1::Answer& answer, absl::Duration cpu_time);

// In the answer to SelfTestQuery(), without the hits of watchpoints.
uint64_t SamplesOfThread(const v1::Answer& answer, absl::string_view name);

}  // namespace memd
