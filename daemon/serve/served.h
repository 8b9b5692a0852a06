// What the services answer from.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "daemon/history/history.h"
#include "daemon/kernel/clock.h"
#include "daemon/serve/limits.h"
#include "daemon/serve/sample_tap.h"
#include "daemon/sources/live/control.h"

namespace memd {

struct Served {
  const Clock& clock;
  const absl::Time started;
  const uint64_t memory_budget_bytes;
  History history;
  SampleTap tap;
  Limits limits{memory_budget_bytes};
  std::string history_id = {};
  // Empty and 0 if history is in memory only.
  std::string state_dir = {};
  uint64_t disk_budget_bytes = 0;
  std::string state_dir_error = {};  // Why the default one is not used.
  std::function<Health()> health = {};
  Control* control = nullptr;  // Null in a replay.
  // A replay that fills the past answers nothing until it has, since the answer would be a part passing for the whole.
  absl::Notification caught_up = {};
  std::atomic<bool> stopping = false;
  std::atomic<int64_t> tls_expiry_seconds = -1;  // Negative without TLS.

  // Both are empty while all is well.
  std::string DiskError() const { return state_dir.empty() ? state_dir_error : history.totals().usage.disk_error; }
  std::string DiskWarning() const {
    const std::string error = DiskError();
    if (error.empty()) return "";
    const std::string lost = "new history is in memory only, and will not survive a restart: ";
    return state_dir.empty() ? lost + error : lost + error + "; see to the disk under " + state_dir;
  }
};

}  // namespace memd
