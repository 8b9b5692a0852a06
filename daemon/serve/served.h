// What the services answer from.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "daemon/history/history.h"
#include "daemon/kernel/clock.h"
#include "daemon/serve/sample_tap.h"
#include "daemon/sources/live/control.h"

namespace memd {

struct Served {
  const Clock& clock;
  const absl::Time started;
  const uint64_t memory_budget_bytes;
  History history;
  SampleTap tap;
  std::function<Health()> health = {};
  Control* control = nullptr;  // Null in a replay.
  // A replay that fills the past answers nothing until it has, since the answer would be a part passing for the whole.
  absl::Notification caught_up = {};
  std::atomic<bool> stopping = false;
};

}  // namespace memd
