#include "daemon/history/retention.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "daemon/history/memory_limit.h"

namespace memd {
namespace {

// A window's size is capped so that at least this many windows fit in the memory budget, and in the disk budget.
constexpr size_t kLargestInMemory = 20, kLargestOnDisk = 32;
// When stopping on a full disk. Each try frees about a tenth of history.
constexpr int kLastSaveTries = 8;

std::string RandomId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

}  // namespace

Retention::Retention(History& history, std::unique_ptr<Archive> archive, size_t max_memory_bytes, const Clock& clock)
    : history_(history),
      max_memory_bytes_(max_memory_bytes),
      max_window_bytes_(std::min<uint64_t>(max_memory_bytes / kLargestInMemory,
                                           (archive ? archive->max_bytes() : kUnknown) / kLargestOnDisk)),
      id_(RandomId()),
      merger_(tiers_, max_window_bytes_, archive ? std::optional(archive->max_bytes()) : std::nullopt) {
  if (archive != nullptr) {
    id_ = archive->KeepId(id_);
    Archive::Found found = store_.emplace(tiers_, std::move(archive), clock).Load();
    warnings_ = std::move(found.warnings);
    merger_.Expire();
    history_.Resume(found.windows);
    store_->Sync(/*at_once=*/true);
  }
  next_sequence_ = history_.first_sequence();
  Publish();
}

bool Retention::Work(absl::Duration timeout) {
  const History::Batch batch = history_.WaitForSeconds(next_sequence_, timeout);
  if (batch.windows.empty() && !batch.ended) return true;
  for (const WindowPtr& second : batch.windows) {
    merger_.AddSecond(second);
    next_sequence_ = second->last_sequence + 1;
  }
  for (size_t tier = 0; tier + 1 < kTiers.size(); ++tier) merger_.AddUp(tier, /*all=*/batch.ended && tier == 0);
  merger_.Expire();
  if (store_) {
    store_->Save(/*at_once=*/batch.ended);
    // A segment that was deleted to make room frees its space only once it is no longer published.
    for (int tries = 0; batch.ended && !store_->status().ok() && tries < kLastSaveTries; ++tries) {
      Publish();
      store_->Save(/*at_once=*/true);
    }
    store_->Sync(/*at_once=*/batch.ended);
  }
  FitMemory(tiers_, max_memory_bytes_, next_sequence_);
  Publish();
  return !batch.ended;
}

uint64_t Retention::SettledSequence() const {
  uint64_t sequence = next_sequence_;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    for (const TierEntry& entry : tiers_[tier]) {
      const bool is_settled = tier == 0 ? entry.is_added_up : entry.is_synced || !store_;
      if (!is_settled) sequence = std::min(sequence, entry.window->first_sequence);
    }
  }
  return sequence;
}

void Retention::Publish() {
  std::vector<WindowPtr> seconds;
  std::vector<WindowPtr> longer;
  for (size_t tier = 0; tier < kTiers.size(); ++tier) {
    for (const TierEntry& entry : tiers_[tier]) (tier == 0 ? seconds : longer).push_back(entry.window);
  }
  History::Usage usage{.memory_bytes = MemoryBytes(tiers_), .settled_sequence = SettledSequence()};
  if (store_) {
    usage.disk_bytes = store_->archive().bytes();
    usage.disk_error = std::string(store_->status().message());
    usage.damaged_until = store_->archive().damaged_until();
  }
  history_.Publish(next_sequence_, seconds, std::move(longer), std::move(usage));
}

}  // namespace memd
