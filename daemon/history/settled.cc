#include "daemon/history/settled.h"

#include <algorithm>

#include "daemon/history/tiers.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

bool IsLong(const Window& window) { return window.length_seconds > kTiers[1].length_seconds; }

}  // namespace

std::vector<WindowPtr> SettledAfter(const History& history, const v1::Position& position) {
  // Read first: whatever is settled by now is among the windows that follow.
  const uint64_t settled = history.totals().usage.settled_sequence;
  const auto is_new = [&](const WindowPtr& window) {
    return IsLong(*window)
               ? window->first_sequence > position.after_long() && window->last_sequence > position.after_short()
               : window->first_sequence > position.after_short();
  };
  std::vector<WindowPtr> windows = history.All();
  std::erase_if(windows,
                [&](const WindowPtr& each) { return each->length_seconds == 1 || each->first_sequence >= settled; });
  // Parts that were taken already still decide whether their long window is needed.
  uint64_t first_new = settled;
  for (const WindowPtr& window : windows)
    first_new = std::min(first_new, is_new(window) ? window->first_sequence : settled);
  std::erase_if(windows, [&](const WindowPtr& window) { return window->first_sequence < first_new; });
  windows = WithoutRepeats(std::move(windows));
  std::erase_if(windows, std::not_fn(is_new));
  std::ranges::sort(windows, {}, &Window::first_sequence);
  return windows;
}

void Advance(v1::Position& position, const Window& window) {
  IsLong(window) ? position.set_after_long(window.first_sequence) : position.set_after_short(window.first_sequence);
}

}  // namespace memd
