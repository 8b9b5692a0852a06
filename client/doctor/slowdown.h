// How much sampling slows a workload. It runs in short slices, by turns with sampling and without.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "daemon/engine/doctor.h"

namespace memd {

struct Slowdown {
  std::string thread_name;
  std::string workload;
  // For each pair of slices: the time of a step with sampling, divided by its time without.
  std::vector<double> ratios;
  absl::Duration sampled_cpu_time;
};

// Calls `step` on this thread for about a second. A step should take a millisecond or more, so that each has samples.
// Sampling is on before and afterwards.
void MeasureSlowdown(absl::FunctionRef<void()> step, SamplingSwitch set_sampling, Slowdown& slowdown);

// `samples` are those of its thread. The self-test samples densely, so that the effect stands out from the noise, and
// this scales it to the daemon's `default_samples_per_second`.
Finding JudgeSlowdown(const Slowdown& slowdown, uint64_t samples, double default_samples_per_second);

}  // namespace memd
