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

// A disk that other programs have filled often has room again soon, so nothing is given up for this long.
constexpr absl::Duration kFullDiskPatience = absl::Minutes(2);
// After this long, history tries to grow to its budget again.
constexpr absl::Duration kFullDiskRetry = absl::Hours(1);

bool IsOutOfSpace(const absl::Status& status) { return ErrnoOf(status) == ENOSPC || ErrnoOf(status) == EDQUOT; }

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

void TierStore::Save() {
  write_status_ = absl::OkStatus();
  if (clock_.Uptime() - full_at_ > kFullDiskRetry) archive_->set_max_bytes(budget_bytes_);
  DropSegments(archive_->FindDeleted());  // Somebody has deleted them to free the disk.
  DeleteUnusedSegments();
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
    if (!DropOldestSegment()) return absl::ResourceExhaustedError("no room within --disk-budget");
  }
  absl::StatusOr<WindowPtr> saved = archive_->Write(window);
  if (IsOutOfSpace(saved.status())) FitFullDisk();
  if (saved.ok()) full_since_ = absl::InfiniteDuration();
  return saved;
}

// History shrinks, so that its newest windows take the place of its oldest. A deleted segment gives its space back only
// once readers have let go of it, so the window waits in memory for a second. Another program may take whatever is
// freed, and so history gives up half of its size at most.
void TierStore::FitFullDisk() {
  constexpr uint64_t kPercentKept = 90, kLeastUsefulBytes = 256 << 10;
  full_since_ = std::min(full_since_, clock_.Uptime());
  const bool is_filled_by_others = archive_->bytes() < archive_->VolumeBytes() / 2;
  if (is_filled_by_others && clock_.Uptime() - full_since_ < kFullDiskPatience) return;
  if (archive_->max_bytes() == budget_bytes_) least_bytes_ = std::max(archive_->bytes() / 2, kLeastUsefulBytes);
  full_at_ = clock_.Uptime();
  archive_->set_max_bytes(
      std::min(std::max(archive_->bytes() * kPercentKept / 100, least_bytes_), archive_->max_bytes()));
}

// A second that is still in memory, and that no longer window has yet, is written anew. That happens once, or
// seconds that do not all fit would push each other out for ever.
void TierStore::DropSegments(const absl::flat_hash_set<const Input*>& bodies) {
  if (bodies.empty()) return;
  const auto is_hit = [&](const TierEntry& entry) { return entry.saved && bodies.contains(entry.saved->body.get()); };
  for (TierEntry& entry : tiers_[0]) {
    if (is_hit(entry) && !entry.is_added_up && entry.window != entry.saved && !entry.lost_its_segment)
      entry = {.window = entry.window, .lost_its_segment = true};
  }
  for (std::deque<TierEntry>& entries : tiers_) std::erase_if(entries, is_hit);
  DeleteUnusedSegments();
}

void TierStore::Sync(bool at_once) {
  const bool is_awaited = !tiers_[1].empty() && !tiers_[1].back().is_synced;  // By collectors.
  if (!at_once && clock_.Uptime() - synced_at_ < (is_awaited ? absl::Seconds(1) : kSyncInterval)) return;
  sync_status_ = archive_->Sync();
  synced_at_ = clock_.Uptime();
  if (!sync_status_.ok()) return;
  for (TierEntry& entry : tiers_ | std::views::join) entry.is_synced = entry.saved != nullptr;
}

// It takes from the tier that is furthest over its share, unless that segment holds samples which no other does.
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

void TierStore::DeleteUnusedSegments() {
  absl::flat_hash_set<const Input*> used;
  for (const TierEntry& entry : tiers_ | std::views::join) {
    if (entry.saved != nullptr) used.insert(entry.saved->body.get());
  }
  archive_->DeleteAllBut(used);
}

}  // namespace memd
