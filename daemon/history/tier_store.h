// Keeps the tiers on disk: reads them at the start, writes new windows, and makes room for those.

#pragma once

#include <cstdint>
#include <memory>
#include <string>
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
  void Save();
  void Sync(bool at_once);

  Archive& archive() const { return *archive_; }
  // Why new windows are not being stored.
  const absl::Status& status() const { return write_status_.ok() ? sync_status_ : write_status_; }

 private:
  void Adopt(const std::vector<WindowPtr>& stored);
  absl::StatusOr<WindowPtr> Write(const Window& window);
  void FitFullDisk();
  // Returns false if there is none.
  bool DropOldestSegment();
  void DropSegments(const absl::flat_hash_set<const Input*>& bodies);
  void DeleteUnusedSegments();

  TierEntries& tiers_;
  const std::unique_ptr<Archive> archive_;
  const Clock& clock_;
  const uint64_t budget_bytes_;
  // While the disk is short of the budget: when it was last found full, and the least that history then gives way to.
  absl::Duration full_at_ = -absl::InfiniteDuration();
  uint64_t least_bytes_ = 0;
  absl::Duration full_since_ = absl::InfiniteDuration();  // With no write that succeeded.
  absl::Duration synced_at_;
  absl::Status write_status_;
  absl::Status sync_status_;
};

}  // namespace memd
