// The lengths of window that history has, and what is known of each window as it ages.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>

#include "profile/window/window.h"

namespace memd {

struct Tier {
  int64_t length_seconds;
  // Age is counted in windows, not by the clock, so that a wrong clock never deletes history.
  size_t windows;
  // Its parts of the budgets, in percent.
  size_t disk_share;
  size_t memory_share;
};

// Five minutes, two hours and seven days, and enough over to reach into the next tier's window.
inline constexpr std::array<Tier, 3> kTiers = {{{1, 330, 15, 60}, {10, 750, 30, 20}, {300, 2017, 55, 20}}};

struct TierEntry {
  WindowPtr window;          // As readers get it.
  WindowPtr saved = {};      // As read from disk.
  bool is_added_up = false;  // A longer window contains it.
  bool is_thin = false;      // It has been thinned to save memory.
  bool is_synced = false;
  bool lost_its_segment = false;

  size_t memory_bytes() const { return window == saved ? 0 : window->memory_bytes(); }
};

// By tier, and in each the oldest first.
using TierEntries = std::array<std::deque<TierEntry>, kTiers.size()>;

}  // namespace memd
