// The events whose samples hold a thread's registers and the top of its stack, and those samples.

#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/pmu/plan.h"
#include "decoders/instructions/architecture.h"
#include "decoders/perf/record.h"
#include "decoders/resolved_sample.h"

namespace memd {

struct TimerOptions {
  bool for_command = false;  // It starts at the command's exec.
  // Page faults in place of the CPU clock. The kernel steers their period, so that a burst does not flood the ring.
  bool samples_faults = false;
  uint32_t stack_bytes = 0;  // How much of the stack each sample copies.
};
// It also reports forks, execs, exits and mappings of code.
EventPlan TimerEvent(const TimerOptions& options);

// Writes in user mode to the aligned word at `address`. It starts disabled.
inline constexpr uint32_t kWatchedBytes = 8;
perf::Attr WatchpointEvent(uint64_t address);

struct RegisterSample {
  // Gives nothing if the record is not laid out as `attr` says.
  static std::optional<RegisterSample> Parse(const perf::Record& record, const perf::Attr& attr);

  UserRegisters registers() const { return {abi, values}; }
  RawStack stack() const;
  // Copies what it still has in the record, so that the ring can be released.
  void Detach();

  ResolvedSample sample;  // Its time, task, CPU, mode and ip, and for a page fault its address and period.
  uint64_t count = 0;     // Of the event, if its samples have that.
  uint64_t abi = 0;
  std::array<uint64_t, std::popcount(SampledRegisterMask(kHostArchitecture))> values = {};
  // These two point into the record, or into `copy`.
  Bytes kernel_chain;
  Bytes stack_memory;
  std::shared_ptr<const std::vector<uint8_t>> copy;
};

}  // namespace memd
