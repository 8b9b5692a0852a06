// Finds the most that the kernel will grant of a plan.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

// An open event, disabled.
struct OpenEvent {
  Fd leader;  // Invalid if it has none.
  Fd event;
  Fd all_loads = {};  // Invalid unless its plan has that counter.

  // What switches it on and off.
  const Fd& head() const { return leader.valid() ? leader : event; }
};

absl::StatusOr<OpenEvent> Open(Opener& opener, const EventPlan& plan, uint32_t cpu);

// Applies to `plan` those of its fallbacks without which it does not open on `cpu`, and removes the rest. Appends what
// they lose to `losses`. If it fails, `plan` is as it was.
absl::Status Negotiate(Opener& opener, uint32_t cpu, EventPlan& plan, std::vector<std::string>& losses);

}  // namespace memd
