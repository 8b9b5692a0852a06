// History on disk: a private directory of segments, each a file of windows of one length.

#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "base/file_input.h"
#include "profile/window/window.h"

namespace memd {

// Belongs to one thread. The windows that it gives out may be read by any, even after their segment is deleted.
class Archive {
 public:
  struct Found {
    std::vector<WindowPtr> windows;
    std::vector<std::string> warnings;
  };

  // Makes the directory if need be. Fails with ALREADY_EXISTS if another daemon has it.
  static absl::StatusOr<std::unique_ptr<Archive>> Open(const std::string& state_dir, uint64_t max_bytes);
  ~Archive() { Sync().IgnoreError(); }

  // The history's name, which is `fresh` if it has none yet.
  std::string KeepId(const std::string& fresh);
  // Call it once, before Write().
  Found Load();

  // Returns the window as read from its segment, whose `body` tells segments apart.
  absl::StatusOr<WindowPtr> Write(const Window& window);
  // Makes what has been written survive a power cut.
  absl::Status Sync();
  // The segments that somebody else has deleted. Nothing more is written to them.
  absl::flat_hash_set<const Input*> FindDeleted();
  void DeleteAllBut(const absl::flat_hash_set<const Input*>& bodies);

  // When a segment that Load() found damaged was last written.
  absl::Time damaged_until() const { return damaged_until_; }
  // On the file system, if it tells.
  std::optional<uint64_t> FreeBytes() const;
  uint64_t max_bytes() const { return max_bytes_; }
  void set_max_bytes(uint64_t bytes) { max_bytes_ = bytes; }
  // Of all segments, or of those with windows of one length.
  uint64_t bytes(int64_t length_seconds = 0) const;
  // The most that writing `window` adds to that.
  static uint64_t BytesFor(const Window& window);

 private:
  struct Segment {
    std::string name;
    int64_t length_seconds;
    std::shared_ptr<FileInput> file;
    uint64_t bytes = 0;
    size_t windows = 0;
    bool is_sealed = false;
    bool is_dirty = false;
  };

  Archive(Fd directory, uint64_t max_bytes) : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  absl::StatusOr<Segment> OpenSegment(const std::string& name, int64_t length_seconds, int flags) const;
  absl::StatusOr<Segment*> SegmentFor(int64_t length_seconds);

  const Fd directory_;  // Locked for as long as this process lives.
  uint64_t max_bytes_;
  std::list<Segment> segments_;  // Oldest first.
  uint64_t next_number_ = 0;
  absl::Time damaged_until_ = absl::InfinitePast();
  absl::Time directory_changed_;
  bool directory_is_dirty_ = false;
};

}  // namespace memd
