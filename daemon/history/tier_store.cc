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
  ForgetDeletedSegments();
  DeleteUnusedSegments();
  for (std::deque<TierEntry>& entries : tiers_) {
    // Making room removes entries, and so the search starts over each time.
    const auto first_unsaved = [&] { return std::ranges::find(entries, nullptr, &TierEntry::saved); };
    while (write_status_.ok() && first_unsaved() != entries.end()) {
      const WindowPtr window = first_unsaved()->window;
      const absl::StatusOr<WindowPtr> saved = Write(*window);
      write_status_ = saved.status();
      first_unsaved()->saved = saved.value_or(nullptr);
    }
  }
}

absl::StatusOr<WindowPtr> TierStore::Write(const Window& window) {
  while (archive_->bytes() + Archive::BytesFor(window) > archive_->max_bytes()) {
    if (!DropOldestSegment(/*only_spare=*/false)) return absl::ResourceExhaustedError("no room within --disk-budget");
  }
  absl::StatusOr<WindowPtr> saved = archive_->Write(window);
  // A deleted segment gives its space back only once readers have let go of it, which is after the next Publish(). So
  // one is dropped each second, and the window waits in memory meanwhile.
  if (IsOutOfSpace(saved.status())) DropOldestSegment(/*only_spare=*/true);
  return saved;
}

// Somebody has deleted them to free the disk, so they are let go. What no longer window has yet is written anew.
void TierStore::ForgetDeletedSegments() {
  const absl::flat_hash_set<const Input*> deleted = archive_->FindDeleted();
  if (deleted.empty()) return;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    const auto is_hit = [&](const TierEntry& entry) {
      return entry.saved && deleted.contains(entry.saved->body.get());
    };
    std::erase_if(tiers_[tier],
                  [&](const TierEntry& entry) { return is_hit(entry) && (entry.is_added_up || tier > 0); });
    for (TierEntry& entry : tiers_[tier]) {
      if (is_hit(entry)) entry = {entry.window};
    }
  }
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
bool TierStore::DropOldestSegment(bool only_spare) {
  std::pair<bool, uint64_t> best_claim(only_spare, 0);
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
  for (std::deque<TierEntry>& entries : tiers_) {
    std::erase_if(entries, [&](const TierEntry& entry) { return entry.saved && entry.saved->body.get() == victim; });
  }
  DeleteUnusedSegments();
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
