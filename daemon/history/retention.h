// Ages history: stores windows, adds them up into longer ones, and drops what is too old or has no room.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/history/archive.h"
#include "daemon/history/history.h"
#include "daemon/history/tier_merger.h"
#include "daemon/history/tier_store.h"
#include "daemon/history/tiers.h"
#include "daemon/kernel/clock.h"

namespace memd {

// Belongs to one thread, which it may keep waiting for a disk.
class Retention {
 public:
  // Puts what `archive` holds into `history`. Without an archive, windows stay in memory.
  Retention(History& history, std::unique_ptr<Archive> archive, size_t max_memory_bytes, const Clock& clock);

  // What Archive::Load() had to skip.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Tells this history from any other.
  const std::string& id() const { return id_; }
  // How large a new window may be, before compression.
  size_t max_window_bytes() const { return max_window_bytes_; }

  // Waits up to `timeout` for new seconds, and sees to them. Returns false once history has ended.
  bool Work(absl::Duration timeout = absl::ZeroDuration());

 private:
  uint64_t SettledSequence() const;
  void Publish();

  History& history_;
  const size_t max_memory_bytes_;
  const size_t max_window_bytes_;
  std::vector<std::string> warnings_;
  std::string id_;
  TierEntries tiers_;
  TierMerger merger_;
  std::optional<TierStore> store_;
  uint64_t next_sequence_ = 0;
};

}  // namespace memd
