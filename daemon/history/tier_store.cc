#include "daemon/history/tier_store.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <ranges>
#include <utility>

namespace memd {
namespace {

// What a power cut can cost.
constexpr absl::Duration kSyncInterval = absl::Seconds(10);

// A disk that other programs have filled often has room again soon, so history does not shrink for this long.
constexpr absl::Duration kFullDiskPatience = absl::Minutes(2);
// Of the space that history could take. The rest is for new windows while readers still hold a deleted segment.
constexpr uint64_t kPercentOfRoomUsed = 90;
// However full the disk is, history may have this much.
constexpr uint64_t kLeastUsefulBytes = 256 << 10;

}  // namespace

Archive::Found TierStore::Load() {
  Archive::Found found = archive_->Load();
  std::ranges::stable_sort(found.windows, {}, &Window::first_sequence);
  Adopt(found.windows);
  return found;
}

void TierStore::Adopt(const std::vector<WindowPtr>& stored) {
  std::multimap<std::pair<int64_t, int64_t>, const Window*> by_bounds;
  for (const WindowPtr& window : stored) {
    by_bounds.emplace(std::pair(window->length_seconds, window->BoundOf(window->length_seconds)), window.get());
  }
  for (const WindowPtr& window : stored) {
    const auto contains_it = [&](const Tier& tier) {
      const auto [first, last] = by_bounds.equal_range({tier.length_seconds, window->BoundOf(tier.length_seconds)});
      return tier.length_seconds > window->length_seconds &&
             std::any_of(first, last, [&](const auto& entry) { return entry.second->Contains(*window); });
    };
    const size_t tier =
        std::ranges::lower_bound(kTiers.begin(), kTiers.end() - 1, window->length_seconds, {}, &Tier::length_seconds) -
        kTiers.begin();
    tiers_[tier].push_back({window, window, std::ranges::any_of(kTiers, contains_it)});
  }
}

void TierStore::Save(bool at_once) {
  DropSegments(archive_->FindDeleted());  // Somebody has deleted them to free the disk.
  FitDisk(at_once);
  write_status_ = absl::OkStatus();
  for (std::deque<TierEntry>& entries : tiers_) {
    // Making room removes entries, and so the search starts over each time.
    const auto first_unsaved = [&] { return std::ranges::find(entries, nullptr, &TierEntry::saved); };
    while (write_status_.ok() && first_unsaved() != entries.end()) {
      const WindowPtr window = first_unsaved()->window;
      const absl::StatusOr<WindowPtr> saved = Write(*window);
      write_status_ = saved.status();
      std::ranges::find(entries, window, &TierEntry::window)->saved = saved.value_or(nullptr);
    }
  }
}

absl::StatusOr<WindowPtr> TierStore::Write(const Window& window) {
  while (archive_->bytes() + Archive::BytesFor(window) > archive_->max_bytes()) {
    if (!DropOldestSegment()) return absl::ResourceExhaustedError("no room on the disk or within --disk-budget");
  }
  return archive_->Write(window);
}

// Limits history to the room that the disk has, so that new windows take the place of the oldest. Other programs may
// take whatever is freed, and so history keeps at least half of the size that it has had.
void TierStore::FitDisk(bool at_once) {
  const uint64_t bytes = archive_->bytes();
  // A quota shows only by a write that fails.
  const uint64_t free = ErrnoOf(write_status_) == EDQUOT ? 0 : archive_->FreeBytes().value_or(budget_bytes_);
  peak_bytes_ = std::max(peak_bytes_, bytes);
  const uint64_t room = std::max({(bytes + free) / 100 * kPercentOfRoomUsed, peak_bytes_ / 2, kLeastUsefulBytes});
  const absl::Duration now = clock_.Uptime();
  // The limit is the most room seen within kFullDiskPatience. Otherwise a disk that fills bit by bit would shrink
  // history at once.
  std::erase_if(rooms_, [&](const auto& then) {
    return at_once || then.second <= room || now - then.first >= kFullDiskPatience;
  });
  rooms_.emplace_back(now, room);
  archive_->set_max_bytes(std::min(rooms_.front().second, budget_bytes_));
}

// Also deletes the segments whose windows have all expired.
//
// A second that is still in memory, and not yet added to a longer window, is written again. That happens only once, or
// seconds that do not all fit would push each other out for ever.
void TierStore::DropSegments(const absl::flat_hash_set<const Input*>& bodies) {
  const auto is_hit = [&](const TierEntry& entry) { return entry.saved && bodies.contains(entry.saved->body.get()); };
  for (TierEntry& entry : tiers_[0]) {
    if (is_hit(entry) && !entry.is_added_up && entry.window != entry.saved && !entry.lost_its_segment)
      entry = {.window = entry.window, .lost_its_segment = true};
  }
  for (std::deque<TierEntry>& entries : tiers_) std::erase_if(entries, is_hit);

  absl::flat_hash_set<const Input*> used;
  for (const TierEntry& entry : tiers_ | std::views::join) {
    if (entry.saved != nullptr) used.insert(entry.saved->body.get());
  }
  archive_->DeleteAllBut(used);
}

void TierStore::Sync(bool at_once) {
  const bool is_awaited = !tiers_[1].empty() && !tiers_[1].back().is_synced;  // By collectors.
  if (!at_once && clock_.Uptime() - synced_at_ < (is_awaited ? absl::Seconds(1) : kSyncInterval)) return;
  sync_status_ = archive_->Sync();
  synced_at_ = clock_.Uptime();
  if (!sync_status_.ok()) return;
  for (TierEntry& entry : tiers_ | std::views::join) entry.is_synced = entry.saved != nullptr;
}

// Drops from the tier that is furthest over its share, preferring segments whose samples a longer window also has.
bool TierStore::DropOldestSegment() {
  std::pair<bool, uint64_t> best_claim;
  const Input* victim = nullptr;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    const std::deque<TierEntry>& entries = tiers_[tier];
    const auto oldest = std::ranges::find_if(entries, [](const TierEntry& entry) { return entry.saved != nullptr; });
    if (oldest == entries.end()) continue;
    const bool is_spare = tier + 1 == kTiers.size() || std::ranges::all_of(entries, [&](const TierEntry& entry) {
                            return entry.is_added_up || !entry.saved || entry.saved->body != oldest->saved->body;
                          });
    const std::pair claim(is_spare, archive_->bytes(kTiers[tier].length_seconds) / kTiers[tier].disk_share);
    if (claim < best_claim) continue;
    best_claim = claim;
    victim = oldest->saved->body.get();
  }
  if (victim == nullptr) return false;
  DropSegments({victim});
  return true;
}

}  // namespace memd
