// Adds windows up into those of the next tier, and drops the ones that are too old.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/history/tiers.h"

namespace memd {

class TierMerger {
 public:
  // `tiers` must outlive it. `max_window_bytes` is before compression.
  TierMerger(TierEntries& tiers, size_t max_window_bytes, std::optional<uint64_t> disk_budget_bytes)
      : tiers_(tiers), max_window_bytes_(max_window_bytes), disk_budget_bytes_(disk_budget_bytes) {}

  void AddSecond(const WindowPtr& second);
  // With `all`, also the windows that more seconds could have come for.
  void AddUp(size_t tier, bool all);
  void Expire();

 private:
  // Leaves out, and drops from `tier`, the parts that cannot be read.
  WindowPtr Merge(std::vector<WindowPtr> parts, size_t tier);

  TierEntries& tiers_;
  const size_t max_window_bytes_;
  const std::optional<uint64_t> disk_budget_bytes_;
  uint64_t timeline_ = 0;
  absl::Time newest_ = absl::InfinitePast();
};

// `window` with its tables thinned until they take about `max_packed_bytes`.
WindowPtr Thinned(WindowPtr window, size_t max_packed_bytes);

}  // namespace memd
