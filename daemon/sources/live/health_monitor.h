// Judges how sampling is going, from the daemon's own events and nothing else.

#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "daemon/kernel/machine.h"
#include "daemon/sources/live/cpu_set.h"
#include "proto/memd.pb.h"

namespace memd {

// Times are by Clock::Uptime().
class HealthMonitor {
 public:
  // With `expects_samples`, a busy host that gives none is a fault.
  HealthMonitor(const Machine& machine, bool expects_samples, absl::Duration now);

  // After each round. `sampling` is whether any event was open during it.
  void Note(absl::Duration now, bool sampling, bool had_samples, const v1::Ledger& ledger);

  // The state, and why.
  std::pair<v1::Status::State, std::string> Judge(absl::Duration now, const CpuSet::Coverage& coverage);

 private:
  const Machine& machine_;
  const bool expects_samples_;
  absl::Duration silent_since_;
  absl::Duration last_loss_ = -absl::InfiniteDuration();
  std::string loss_;
  bool busy_in_silence_ = false;
};

}  // namespace memd
