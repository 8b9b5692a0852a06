// Keeps the tiers on disk: reads them at the start, writes new windows, and makes room for those.

#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "daemon/history/archive.h"
#include "daemon/history/tiers.h"
#include "daemon/kernel/clock.h"

namespace memd {

class TierStore {
 public:
  // `tiers` and `clock` must outlive it.
  TierStore(TierEntries& tiers, std::unique_ptr<Archive> archive, const Clock& clock)
      : tiers_(tiers),
        archive_(std::move(archive)),
        clock_(clock),
        budget_bytes_(archive_->max_bytes()),
        synced_at_(clock.Uptime()) {}

  // Puts what the archive holds into the tiers. Call it once, first.
  Archive::Found Load();
  // Writes the new windows. With `at_once`, it does not wait for a full disk to empty before it makes room.
  void Save(bool at_once);
  void Sync(bool at_once);

  Archive& archive() const { return *archive_; }
  // Why new windows are not being stored.
  const absl::Status& status() const { return write_status_.ok() ? sync_status_ : write_status_; }

 private:
  void Adopt(const std::vector<WindowPtr>& stored);
  absl::StatusOr<WindowPtr> Write(const Window& window);
  void FitDisk(bool at_once);
  // Returns false if there is none.
  bool DropOldestSegment();
  void DropSegments(const absl::flat_hash_set<const Input*>& bodies);

  TierEntries& tiers_;
  const std::unique_ptr<Archive> archive_;
  const Clock& clock_;
  const uint64_t budget_bytes_;
  uint64_t peak_bytes_ = 0;
  // The room that the disk had at some uptimes of the last minutes, oldest first. Each is more than any later one.
  std::deque<std::pair<absl::Duration, uint64_t>> rooms_;
  absl::Duration synced_at_;
  absl::Status write_status_;
  absl::Status sync_status_;
};

}  // namespace memd
