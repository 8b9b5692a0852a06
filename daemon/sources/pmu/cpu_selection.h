// Which CPUs memd samples, and which it leaves alone.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "daemon/kernel/machine.h"

namespace memd {

// All lists are sorted.
struct CpuSelection {
  // `wanted` is --cpus. If it is empty, the isolated and nohz_full CPUs are left out.
  static CpuSelection Of(const Machine& machine, const std::vector<uint32_t>& online,
                         const std::vector<uint32_t>& wanted);

  std::vector<uint32_t> sampled;
  // The CPUs whose side band is read. A task may map a file on one CPU and be sampled on another, so these are all that
  // the scheduler moves tasks between. Side band causes no interrupts of its own.
  std::vector<uint32_t> heard;
  std::vector<uint32_t> tickless;  // Those of nohz_full.
  // For the user: which online CPUs are not sampled, and why. Empty if all are.
  std::string note;
};

// The value of --cpus, such as "0-3,8", as a sorted list.
absl::StatusOr<std::vector<uint32_t>> ParseCpusFlag(absl::string_view text);

// Keeps the calling thread, and all that it starts, off the isolated and nohz_full CPUs, unless it may run nowhere
// else.
void AvoidReservedCpus(const Machine& machine);

}  // namespace memd
