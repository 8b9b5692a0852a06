// The events whose samples hold a thread's registers, and those samples.

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/pmu/plan.h"
#include "decoders/instructions/architecture.h"
#include "decoders/perf/record.h"
#include "decoders/resolved_sample.h"

namespace memd {

// The CPU clock, which also reports forks, execs, exits and mappings of code. For a command it starts at its exec.
EventPlan TimerEvent(bool for_command);

// Writes in user mode to the aligned word at `address`. It starts disabled.
inline constexpr uint32_t kWatchedBytes = 8;
perf::Attr WatchpointEvent(uint64_t address);

struct RegisterSample {
  // Gives nothing if the record is not laid out as `attr` says.
  static std::optional<RegisterSample> Parse(const perf::Record& record, const perf::Attr& attr);

  UserRegisters registers() const { return {abi, values}; }

  ResolvedSample sample;  // Its time, task, CPU, mode and ip.
  uint64_t count = 0;     // Of the event, if its samples have that.
  uint64_t abi = 0;
  std::array<uint64_t, std::popcount(SampledRegisterMask(kHostArchitecture))> values = {};
};

}  // namespace memd
