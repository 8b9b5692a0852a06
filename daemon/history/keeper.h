// Ages history: stores windows, adds them up into longer ones, and drops what is too old or has no room.

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "daemon/history/archive.h"
#include "daemon/history/history.h"
#include "daemon/kernel/clock.h"

namespace memd {

struct Tier {
  int64_t length_seconds;
  // Age is counted in windows, not by the clock, so that a wrong clock never deletes history.
  size_t windows;
  // Its parts of the budgets, in percent.
  size_t disk_share;
  size_t memory_share;
};

// Five minutes, two hours and seven days, and enough over to reach into the next tier's window.
inline constexpr std::array<Tier, 3> kTiers = {{{1, 330, 15, 60}, {10, 750, 30, 20}, {300, 2017, 55, 20}}};

// Belongs to one thread, which it may keep waiting for a disk.
class Keeper {
 public:
  // Puts what `archive` holds into `history`. Without an archive, windows stay in memory.
  Keeper(History& history, std::unique_ptr<Archive> archive, size_t max_memory_bytes, const Clock& clock);

  // What Archive::Load() had to skip.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Tells this history from any other.
  const std::string& id() const { return id_; }
  // How large a new window may be, before compression.
  size_t max_window_bytes() const { return max_window_bytes_; }

  // Waits up to `timeout` for new seconds, and sees to them. Returns false once history has ended.
  bool Work(absl::Duration timeout = absl::ZeroDuration());

 private:
  struct Entry {
    WindowPtr window;          // As readers get it.
    WindowPtr saved = {};      // As read from disk.
    bool is_added_up = false;  // A longer window contains it.
    bool is_thin = false;
    bool is_synced = false;

    size_t memory_bytes() const { return window == saved ? 0 : window->memory_bytes(); }
  };

  void Adopt(const std::vector<WindowPtr>& stored);
  // With `all`, also the windows that more seconds could have come for.
  void AddUp(size_t tier, bool all);
  // Leaves out, and drops from `tier`, the parts that cannot be read.
  WindowPtr Merge(std::vector<WindowPtr> parts, size_t tier);
  void Expire();
  void Save();
  void Sync(bool at_once);
  uint64_t SettledSequence() const;
  bool MakeRoomOnDisk(uint64_t bytes);
  void DeleteUnusedSegments();
  void FitMemory();
  size_t MemoryBytes(size_t tier) const;
  size_t MemoryBytes() const;
  void Publish();

  History& history_;
  const std::unique_ptr<Archive> archive_;
  const size_t max_memory_bytes_;
  const size_t max_window_bytes_;
  const Clock& clock_;
  std::vector<std::string> warnings_;
  std::string id_;

  std::array<std::deque<Entry>, kTiers.size()> tiers_;  // Each oldest first.
  uint64_t next_sequence_ = 0;
  uint64_t timeline_ = 0;
  absl::Time newest_ = absl::InfinitePast();
  absl::Duration synced_at_;
  absl::Status write_status_;
  absl::Status sync_status_;
};

}  // namespace memd
