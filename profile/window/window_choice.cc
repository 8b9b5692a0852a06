#include "profile/window/window_choice.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/btree_map.h"

namespace memd {
namespace {

// After the clock is set back, two timelines can cover the same seconds. The windows of the later timeline are kept.
void DropSuperseded(std::vector<WindowPtr>& windows) {
  std::ranges::stable_sort(windows, std::greater(), &Window::timeline);
  Coverage later;
  Coverage own;
  uint64_t timeline = 0;
  for (WindowPtr& window : windows) {
    if (std::exchange(timeline, window->timeline) != window->timeline) later.Add(std::exchange(own, {}));
    if (later.Overlaps(window->coverage)) {
      window = nullptr;
    } else if (!window->late) {
      own.Add(window->coverage);
    }
  }
  std::erase(windows, nullptr);
}

}  // namespace

std::vector<WindowPtr> WithoutRepeats(std::vector<WindowPtr> windows) {
  std::ranges::stable_sort(windows, {}, &Window::length_seconds);
  absl::btree_map<std::pair<int64_t, uint64_t>, WindowPtr> chosen;  // By start and sequence.
  for (const WindowPtr& window : windows) {
    const int64_t bound = window->BoundOf(window->length_seconds);
    std::vector<std::pair<int64_t, uint64_t>> members;
    uint64_t parts = 0;
    for (auto each = chosen.lower_bound({bound, window->first_sequence}),
              end = chosen.upper_bound({bound + window->length_seconds - 1, window->last_sequence});
         each != end; ++each) {
      if (!window->Contains(*each->second)) continue;
      members.push_back(each->first);
      parts += each->second->parts;
    }
    if (parts >= window->parts) continue;
    for (const auto& member : members) chosen.erase(member);
    chosen.try_emplace({window->BoundOf(1), window->first_sequence}, window);
  }
  std::vector<WindowPtr> found;
  for (auto& [place, window] : chosen) found.push_back(std::move(window));
  return found;
}

std::vector<WindowPtr> ChooseWindows(std::span<const WindowPtr> windows, absl::Time since, absl::Time until) {
  // Whether a window is needed depends on all those within its bounds, in the range or not.
  int64_t longest = 1;
  for (const WindowPtr& window : windows) longest = std::max(longest, window->length_seconds);
  const absl::Duration margin = absl::Seconds(longest);
  std::vector<WindowPtr> near;
  std::ranges::copy_if(
      windows, std::back_inserter(near),
      [from = since - margin, to = until + margin](const auto& each) { return each->coverage.Overlaps(from, to); });
  std::vector<WindowPtr> chosen = WithoutRepeats(std::move(near));
  DropSuperseded(chosen);
  std::erase_if(chosen, [&](const WindowPtr& window) { return !window->coverage.Overlaps(since, until); });
  std::ranges::sort(chosen, {}, &Window::first_sequence);
  return chosen;
}

std::vector<WindowPtr> Coarsen(std::span<const WindowPtr> cover, std::span<const WindowPtr> longer) {
  constexpr int kLeastWindows = 6;
  const absl::Duration whole = CoverageOf(cover).total();
  std::vector<WindowPtr> candidates;
  std::ranges::copy_if(longer, std::back_inserter(candidates), [&](const WindowPtr& each) {
    return each->length_seconds > 1 && absl::Seconds(each->length_seconds * kLeastWindows) <= whole + absl::Seconds(2);
  });
  std::ranges::stable_sort(candidates, std::greater(), &Window::length_seconds);
  absl::btree_map<uint64_t, WindowPtr> chosen;  // By sequence.
  for (const WindowPtr& window : cover) chosen[window->first_sequence] = window;
  for (const WindowPtr& window : candidates) {
    std::vector<uint64_t> members;
    uint64_t parts = 0;
    for (auto each = chosen.lower_bound(window->first_sequence);
         each != chosen.end() && each->first <= window->last_sequence; ++each) {
      if (!window->Contains(*each->second)) continue;
      members.push_back(each->first);
      parts += each->second->parts;
    }
    if (parts != window->parts) continue;
    for (const uint64_t member : members) chosen.erase(member);
    chosen[window->first_sequence] = window;
  }
  std::vector<WindowPtr> found;
  for (auto& [sequence, window] : chosen) found.push_back(std::move(window));
  return found;
}

Coverage CoverageOf(std::span<const WindowPtr> windows) {
  // Sorted first, so that each Add() only appends.
  std::vector<Coverage::Stretch> stretches;
  for (const WindowPtr& window : windows)
    std::ranges::copy(window->coverage.stretches(), std::back_inserter(stretches));
  std::ranges::sort(stretches, {}, &Coverage::Stretch::begin);
  Coverage coverage;
  for (const Coverage::Stretch stretch : stretches) coverage.Add(stretch);
  return coverage;
}

}  // namespace memd
