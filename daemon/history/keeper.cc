#include "daemon/history/keeper.h"

#include <algorithm>
#include <map>
#include <random>
#include <ranges>
#include <utility>

#include "absl/strings/str_format.h"
#include "profile/window/window_builder.h"

namespace memd {
namespace {

// An idle CPU's samples come a few seconds late.
constexpr int64_t kGraceSeconds = 5;
constexpr absl::Duration kSyncInterval = absl::Seconds(10);
// The live view is answered without the disk.
constexpr size_t kResidentSeconds = 30;
// A first guess. What comes out too large is thinned again.
constexpr size_t kCompression = 3;

WindowPtr Thinned(WindowPtr window, size_t max_packed_bytes) {
  size_t max_bytes = kCompression * max_packed_bytes;
  for (int tries = 0; tries < 3 && window->packed_bytes() > max_packed_bytes; ++tries) {
    max_bytes = max_bytes * std::max(max_packed_bytes * 90 / window->packed_bytes(), size_t{50}) / 100;
    std::vector<WindowPtr> unreadable;
    Window thinned = MergeWindows({&window, 1}, window->length_seconds, max_bytes, unreadable);
    if (unreadable.empty()) window = std::make_shared<const Window>(std::move(thinned));
  }
  return window;
}

// A small budget shortens history rather than leave its windows without detail.
size_t DiskAllowance(const Tier& tier, uint64_t budget) {
  constexpr uint64_t kLeastUsefulBytes = 32 << 10;
  return std::max(budget * tier.disk_share / 108 / tier.windows, std::min(budget / 128, kLeastUsefulBytes));
}

std::string RandomId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

}  // namespace

Keeper::Keeper(History& history, std::unique_ptr<Archive> archive, size_t max_memory_bytes, const Clock& clock)
    : history_(history),
      archive_(std::move(archive)),
      max_memory_bytes_(max_memory_bytes),
      max_window_bytes_(std::min<uint64_t>(max_memory_bytes / 20, (archive_ ? archive_->max_bytes() : kUnknown) / 32)),
      clock_(clock),
      id_(RandomId()),
      synced_at_(clock.Uptime()) {
  if (archive_ != nullptr) {
    id_ = archive_->KeepId(id_);
    Archive::Found found = archive_->Load();
    warnings_ = std::move(found.warnings);
    std::ranges::stable_sort(found.windows, {}, &Window::first_sequence);
    Adopt(found.windows);
    Expire();
    history_.Resume(found.windows);
    Sync(/*at_once=*/true);
  }
  next_sequence_ = history_.first_sequence();
  Publish();
}

void Keeper::Adopt(const std::vector<WindowPtr>& stored) {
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

bool Keeper::Work(absl::Duration timeout) {
  const History::Batch batch = history_.WaitForSeconds(next_sequence_, timeout);
  if (batch.windows.empty() && !batch.ended) return true;
  for (const WindowPtr& second : batch.windows) {
    tiers_[0].push_back({second});
    next_sequence_ = second->last_sequence + 1;
    timeline_ = second->timeline;
    if (!second->late) newest_ = second->coverage.end();
  }
  for (size_t tier = 0; tier + 1 < kTiers.size(); ++tier) AddUp(tier, /*all=*/batch.ended && tier == 0);
  Expire();
  if (archive_ != nullptr) {
    Save();
    Sync(/*at_once=*/batch.ended);
  }
  FitMemory();
  Publish();
  return !batch.ended;
}

// Whenever a window is due, so is each shorter one within it. So it takes in all seconds that are within its bounds.
void Keeper::AddUp(size_t tier, bool all) {
  const int64_t length = kTiers[tier + 1].length_seconds;
  std::map<std::pair<uint64_t, int64_t>, std::vector<WindowPtr>> due;  // By timeline and start.
  for (Entry& entry : tiers_[tier]) {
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

WindowPtr Keeper::Merge(std::vector<WindowPtr> parts, size_t tier) {
  const Tier& longer = kTiers[tier + 1];
  const size_t allowance = archive_ == nullptr ? max_window_bytes_ : DiskAllowance(longer, archive_->max_bytes());
  const size_t max_bytes = std::min(max_window_bytes_, kCompression * allowance);
  while (!parts.empty()) {
    std::vector<WindowPtr> unreadable;
    Window merged = MergeWindows(parts, longer.length_seconds, max_bytes, unreadable);
    if (unreadable.empty()) return Thinned(std::make_shared<const Window>(std::move(merged)), allowance);
    for (const WindowPtr& window : unreadable) {
      std::erase(parts, window);
      std::erase_if(tiers_[tier], [&](const Entry& entry) { return entry.window == window; });
    }
  }
  return nullptr;
}

void Keeper::Expire() {
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    std::deque<Entry>& entries = tiers_[tier];
    const size_t limit = kTiers[tier].windows;
    if (entries.size() <= limit) continue;
    size_t count = std::ranges::count_if(entries, [](const Entry& entry) { return !entry.window->late; });
    // Late windows take no time, but they do take room.
    while ((count > limit || entries.size() > 4 * limit) && (entries[0].is_added_up || tier + 1 == kTiers.size())) {
      count -= entries[0].window->late ? 0 : 1;
      entries.pop_front();
    }
  }
}

void Keeper::Save() {
  write_status_ = absl::OkStatus();
  DeleteUnusedSegments();
  for (std::deque<Entry>& entries : tiers_) {
    const auto first_unsaved = [&] { return std::ranges::find(entries, nullptr, &Entry::saved); };
    while (write_status_.ok() && first_unsaved() != entries.end()) {
      const WindowPtr window = first_unsaved()->window;
      const absl::StatusOr<WindowPtr> saved = MakeRoomOnDisk(Archive::BytesFor(*window))
                                                  ? archive_->Write(*window)
                                                  : absl::ResourceExhaustedError("no room within --disk-budget");
      write_status_ = saved.status();
      first_unsaved()->saved = saved.value_or(nullptr);
    }
  }
}

void Keeper::Sync(bool at_once) {
  const bool is_awaited = !tiers_[1].empty() && !tiers_[1].back().is_synced;  // By collectors.
  if (!at_once && clock_.Uptime() - synced_at_ < (is_awaited ? absl::Seconds(1) : kSyncInterval)) return;
  sync_status_ = archive_->Sync();
  synced_at_ = clock_.Uptime();
  if (!sync_status_.ok()) return;
  for (Entry& entry : tiers_ | std::views::join) entry.is_synced = entry.saved != nullptr;
}

uint64_t Keeper::SettledSequence() const {
  uint64_t sequence = next_sequence_;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    for (const Entry& entry : tiers_[tier]) {
      const bool is_settled = tier == 0 ? entry.is_added_up : entry.is_synced || archive_ == nullptr;
      if (!is_settled) sequence = std::min(sequence, entry.window->first_sequence);
    }
  }
  return sequence;
}

bool Keeper::MakeRoomOnDisk(uint64_t bytes) {
  while (archive_->bytes() + bytes > archive_->max_bytes()) {
    // The oldest segment of the tier that is furthest over its share, unless that holds samples which no other does.
    std::pair<bool, uint64_t> best_claim;
    const Input* victim = nullptr;
    for (size_t tier = 0; tier < kTiers.size(); ++tier) {
      const std::deque<Entry>& entries = tiers_[tier];
      const auto oldest = std::ranges::find_if(entries, [](const Entry& entry) { return entry.saved != nullptr; });
      if (oldest == entries.end()) continue;
      const bool is_spare = tier + 1 == kTiers.size() || std::ranges::all_of(entries, [&](const Entry& entry) {
                              return entry.is_added_up || !entry.saved || entry.saved->body != oldest->saved->body;
                            });
      const std::pair claim(is_spare, archive_->bytes(kTiers[tier].length_seconds) / kTiers[tier].disk_share);
      if (claim < best_claim) continue;
      best_claim = claim;
      victim = oldest->saved->body.get();
    }
    if (victim == nullptr) return false;
    for (std::deque<Entry>& entries : tiers_) {
      std::erase_if(entries, [&](const Entry& entry) { return entry.saved && entry.saved->body.get() == victim; });
    }
    DeleteUnusedSegments();
  }
  return true;
}

void Keeper::DeleteUnusedSegments() {
  absl::flat_hash_set<const Input*> used;
  for (const Entry& entry : tiers_ | std::views::join) {
    if (entry.saved != nullptr) used.insert(entry.saved->body.get());
  }
  archive_->DeleteAllBut(used);
}

void Keeper::FitMemory() {
  size_t bytes = MemoryBytes();
  for (Entry& entry : tiers_ | std::views::join) {
    if (entry.saved == nullptr || entry.saved == entry.window) continue;
    const bool is_recent =
        entry.window->length_seconds == 1 && entry.window->last_sequence + kResidentSeconds >= next_sequence_;
    if (is_recent && bytes <= max_memory_bytes_ / 4) continue;
    bytes -= entry.memory_bytes();
    entry.window = entry.saved;
  }
  // What is not on disk loses its detail, oldest first, and then its place. Samples that no other window has go last.
  while (MemoryBytes() > max_memory_bytes_) {
    const auto claim_of = [&](size_t each) {
      const auto gives_way = [&](const Entry& entry) {
        return !entry.saved && (!entry.is_thin || entry.is_added_up || each + 1 == kTiers.size());
      };
      return std::pair(std::ranges::any_of(tiers_[each], gives_way), MemoryBytes(each) / kTiers[each].memory_share);
    };
    const size_t tier = std::ranges::max(std::views::iota(size_t{0}, kTiers.size()), {}, claim_of);
    std::deque<Entry>& entries = tiers_[tier];
    const auto full = std::ranges::find_if(entries, [](const Entry& entry) { return !entry.saved && !entry.is_thin; });
    const auto oldest = std::ranges::find_if(entries, &Entry::memory_bytes);
    // The newest windows keep their detail at the cost of old ones.
    if (full != entries.end() && (full->is_added_up || !oldest->is_added_up)) {
      full->window = Thinned(full->window, max_memory_bytes_ * kTiers[tier].memory_share / 130 / kTiers[tier].windows);
      full->is_thin = true;
    } else {
      entries.erase(oldest);
    }
  }
}

size_t Keeper::MemoryBytes(size_t tier) const {
  size_t bytes = 0;
  for (const Entry& entry : tiers_[tier]) bytes += entry.memory_bytes();
  return bytes;
}

size_t Keeper::MemoryBytes() const {
  size_t bytes = 0;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) bytes += MemoryBytes(tier);
  return bytes;
}

void Keeper::Publish() {
  std::vector<WindowPtr> seconds;
  std::vector<WindowPtr> longer;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    for (const Entry& entry : tiers_[tier]) (tier == 0 ? seconds : longer).push_back(entry.window);
  }
  history_.Publish(next_sequence_, seconds, std::move(longer),
                   {MemoryBytes(), archive_ == nullptr ? 0 : archive_->bytes(),
                    std::string((write_status_.ok() ? sync_status_ : write_status_).message()), SettledSequence()});
}

}  // namespace memd
