#include "daemon/history/memory_limit.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "daemon/history/tier_merger.h"

namespace memd {
namespace {

// The live view is answered without the disk, as long as that takes no more than a quarter of the memory.
constexpr size_t kResidentSeconds = 30, kResidentPart = 4;
// A thinned window is made smaller than its even share, so that recent ones can be larger.
constexpr size_t kPercentWithSlack = 130;

size_t BytesOf(const std::deque<TierEntry>& entries) {
  size_t bytes = 0;
  for (const TierEntry& entry : entries) bytes += entry.memory_bytes();
  return bytes;
}

}  // namespace

size_t MemoryBytes(const TierEntries& tiers) {
  size_t bytes = 0;
  for (const std::deque<TierEntry>& entries : tiers) bytes += BytesOf(entries);
  return bytes;
}

void FitMemory(TierEntries& tiers, size_t max_bytes, uint64_t next_sequence) {
  size_t bytes = MemoryBytes(tiers);
  for (TierEntry& entry : tiers | std::views::join) {
    if (entry.saved == nullptr || entry.saved == entry.window) continue;
    const bool is_recent =
        entry.window->length_seconds == 1 && entry.window->last_sequence + kResidentSeconds >= next_sequence;
    if (is_recent && bytes <= max_bytes / kResidentPart) continue;
    bytes -= entry.memory_bytes();
    entry.window = entry.saved;
  }
  // Windows that are not on disk are thinned, oldest first, and then dropped. Samples that no other window has go last.
  while (MemoryBytes(tiers) > max_bytes) {
    const auto claim_of = [&](size_t each) {
      const auto gives_way = [&](const TierEntry& entry) {
        return !entry.saved && (!entry.is_thin || entry.is_added_up || each + 1 == kTiers.size());
      };
      return std::pair(std::ranges::any_of(tiers[each], gives_way), BytesOf(tiers[each]) / kTiers[each].memory_share);
    };
    const size_t tier = std::ranges::max(std::views::iota(size_t{0}, kTiers.size()), {}, claim_of);
    std::deque<TierEntry>& entries = tiers[tier];
    const auto full =
        std::ranges::find_if(entries, [](const TierEntry& entry) { return !entry.saved && !entry.is_thin; });
    const auto oldest = std::ranges::find_if(entries, &TierEntry::memory_bytes);
    // The newest windows keep their detail at the cost of old ones.
    if (full != entries.end() && (full->is_added_up || !oldest->is_added_up)) {
      full->window =
          Thinned(full->window, max_bytes * kTiers[tier].memory_share / kPercentWithSlack / kTiers[tier].windows);
      full->is_thin = true;
    } else {
      entries.erase(oldest);
    }
  }
}

}  // namespace memd
