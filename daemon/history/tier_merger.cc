#include "daemon/history/tier_merger.h"

#include <algorithm>
#include <map>
#include <utility>

#include "profile/window/window_builder.h"

namespace memd {
namespace {

// An idle CPU's samples come a few seconds late.
constexpr int64_t kGraceSeconds = 5;
// A first guess. What comes out too large is thinned again.
constexpr size_t kCompression = 3;

// A small budget shortens history rather than leave its windows without detail.
size_t DiskAllowance(const Tier& tier, uint64_t budget) {
  constexpr uint64_t kLeastUsefulBytes = 32 << 10, kFewestWindows = 128;
  constexpr uint64_t kPercentWithSlack = 108;  // Heads, and segments that are partly expired, take the other 8%.
  return std::max(budget * tier.disk_share / kPercentWithSlack / tier.windows,
                  std::min(budget / kFewestWindows, kLeastUsefulBytes));
}

}  // namespace

WindowPtr Thinned(WindowPtr window, size_t max_packed_bytes) {
  // Each try aims a tenth under what the last one suggests, but at no less than half, since some tables cannot shrink.
  constexpr int kTries = 3;
  constexpr size_t kAimPercent = 90, kLeastPercent = 50;
  size_t max_bytes = kCompression * max_packed_bytes;
  for (int tries = 0; tries < kTries && window->packed_bytes() > max_packed_bytes; ++tries) {
    max_bytes = max_bytes * std::max(max_packed_bytes * kAimPercent / window->packed_bytes(), kLeastPercent) / 100;
    std::vector<WindowPtr> unreadable;
    Window thinned = MergeWindows({&window, 1}, window->length_seconds, max_bytes, unreadable);
    if (unreadable.empty()) window = std::make_shared<const Window>(std::move(thinned));
  }
  return window;
}

void TierMerger::AddSecond(const WindowPtr& second) {
  tiers_[0].push_back({second});
  timeline_ = second->timeline;
  if (!second->late) newest_ = second->coverage.end();
}

// Whenever a window is due, so is each shorter one within it. So it takes in all seconds that are within its bounds.
void TierMerger::AddUp(size_t tier, bool all) {
  const int64_t length = kTiers[tier + 1].length_seconds;
  std::map<std::pair<uint64_t, int64_t>, std::vector<WindowPtr>> due;  // By timeline and start.
  for (TierEntry& entry : tiers_[tier]) {
    if (entry.is_added_up) continue;
    const int64_t start = entry.window->BoundOf(length);
    entry.is_added_up =
        all || entry.window->timeline < timeline_ || absl::FromUnixSeconds(start + length + kGraceSeconds) <= newest_;
    if (entry.is_added_up) due[{entry.window->timeline, start}].push_back(entry.window);
  }
  for (auto& [place, parts] : due) {
    if (WindowPtr merged = Merge(std::move(parts), tier)) tiers_[tier + 1].push_back({std::move(merged)});
  }
}

WindowPtr TierMerger::Merge(std::vector<WindowPtr> parts, size_t tier) {
  const Tier& longer = kTiers[tier + 1];
  const size_t allowance = disk_budget_bytes_ ? DiskAllowance(longer, *disk_budget_bytes_) : max_window_bytes_;
  const size_t max_bytes = std::min(max_window_bytes_, kCompression * allowance);
  while (!parts.empty()) {
    std::vector<WindowPtr> unreadable;
    Window merged = MergeWindows(parts, longer.length_seconds, max_bytes, unreadable);
    if (unreadable.empty()) return Thinned(std::make_shared<const Window>(std::move(merged)), allowance);
    for (const WindowPtr& window : unreadable) {
      std::erase(parts, window);
      std::erase_if(tiers_[tier], [&](const TierEntry& entry) { return entry.window == window; });
    }
  }
  return nullptr;
}

void TierMerger::Expire() {
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    std::deque<TierEntry>& entries = tiers_[tier];
    const size_t limit = kTiers[tier].windows;
    if (entries.size() <= limit) continue;
    size_t count = std::ranges::count_if(entries, [](const TierEntry& entry) { return !entry.window->late; });
    // Late windows take no time, but they do take room.
    constexpr size_t kMostWithLate = 4;
    while ((count > limit || entries.size() > kMostWithLate * limit) &&
           (entries[0].is_added_up || tier + 1 == kTiers.size())) {
      count -= entries[0].window->late ? 0 : 1;
      entries.pop_front();
    }
  }
}

}  // namespace memd
