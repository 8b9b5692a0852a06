#include "daemon/engine/command_windows.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/check.h"
#include "profile/storage/snapshot.h"
#include "profile/window/window_builder.h"
#include "profile/window/window_choice.h"

namespace memd {
namespace {

// Windows grow by this factor. Each length is a multiple of the last, so no window straddles a longer one's bounds.
constexpr int64_t kGrowth = 4;
// Merging goes on until this fraction of the limits is left in use, so that it is seldom needed.
constexpr double kFullnessAfterMerging = 0.5;
// About 18 hours, which is the longest such length that a snapshot may have.
constexpr int64_t kLongestSeconds = 65536;

}  // namespace

void CommandWindows::Add(Window second) {
  second.first_sequence = second.last_sequence = ++sequence_;
  windows_.push_back(std::make_shared<const Window>(std::move(second)));
  if (Fullness() <= 1) return;
  if (length_seconds_ > 1) MergeWithinBounds();
  while (Fullness() > kFullnessAfterMerging && length_seconds_ < kLongestSeconds) {
    length_seconds_ *= kGrowth;
    MergeWithinBounds();
  }
  // After weeks, the oldest days go.
  while (Fullness() > 1 && windows_.size() > 1) windows_.erase(windows_.begin());
}

double CommandWindows::Fullness() const {
  size_t bytes = 0;
  for (const WindowPtr& window : windows_) bytes += window->memory_bytes();
  return std::max(static_cast<double>(bytes) / static_cast<double>(limits_.max_bytes),
                  static_cast<double>(windows_.size()) / static_cast<double>(limits_.max_windows));
}

void CommandWindows::MergeWithinBounds() {
  std::map<int64_t, std::vector<WindowPtr>> by_bound;
  for (WindowPtr& window : std::exchange(windows_, {}))
    by_bound[window->BoundOf(length_seconds_)].push_back(std::move(window));
  for (auto& [bound, parts] : by_bound) {
    if (parts.size() > 1) {
      std::vector<WindowPtr> unreadable;
      parts = {
          std::make_shared<const Window>(MergeWindows(parts, length_seconds_, limits_.max_window_bytes, unreadable))};
      CHECK(unreadable.empty());  // They have never left memory.
    }
    windows_.push_back(std::move(parts.front()));
  }
}

std::unique_ptr<Backend> CommandWindows::ToBackend(v1::Source source) && {
  // When the command ended is known only now. Each window carries it, so that a snapshot does too.
  for (WindowPtr& window : windows_) {
    if (!source.has_run()) break;
    v1::Source own = window->source == nullptr ? source : *window->source;
    *own.mutable_run() = source.run();
    Window copy = *window;
    copy.source = std::make_shared<const v1::Source>(std::move(own));
    window = std::make_shared<const Window>(std::move(copy));
  }
  std::vector<WindowPtr> chosen = ChooseWindows(windows_);
  Origin origin{.source = std::move(source), .kept = CoverageOf(chosen), .all = std::move(windows_)};
  return NewWindowsBackend(std::move(chosen), std::move(origin));
}

}  // namespace memd
