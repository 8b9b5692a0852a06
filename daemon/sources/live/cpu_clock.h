// A slow timer on one CPU that notes which task is running. A PMU tells latencies, which overlap; beside it, this tells
// each workload's CPU time.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/sources/pmu/event_ring.h"
#include "daemon/sources/source.h"

namespace memd {

class CpuClock {
 public:
  // Starts it, on the clock of `plan`. Its ring is one page.
  static absl::StatusOr<std::unique_ptr<CpuClock>> Open(Kernel kernel, const SamplingPlan& plan, uint32_t cpu);

  // Appends the ticks since the last call. It does not interrupt the CPU.
  void Drain(std::vector<Round::CpuTick>& ticks);

 private:
  CpuClock(std::unique_ptr<EventRing> ring, uint64_t period_ns) : ring_(std::move(ring)), period_ns_(period_ns) {}

  const std::unique_ptr<EventRing> ring_;
  const uint64_t period_ns_;
};

}  // namespace memd
