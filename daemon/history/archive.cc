#include "daemon/history/archive.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "daemon/history/state_directory.h"
#include "profile/storage/stored.h"

namespace memd {
namespace {

// Space is given back a segment at a time.
constexpr size_t kMaxSegmentWindows = 60;
constexpr uint64_t kSegmentsInBudget = 64;
// A file takes whole blocks.
constexpr uint64_t kBlockBytes = 4096;

uint64_t InBlocks(uint64_t bytes) { return (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes; }

std::string SegmentName(uint64_t number, int64_t length_seconds) {
  return absl::StrFormat("%010d-%ds.memd", number, length_seconds);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Archive>> Archive::Open(const std::string& state_dir, uint64_t max_bytes) {
  ASSIGN_OR_RETURN(Fd directory, ClaimHistoryDirectory(state_dir));
  return std::unique_ptr<Archive>(new Archive(std::move(directory), max_bytes));
}

absl::StatusOr<Archive::Segment> Archive::OpenSegment(const std::string& name, int64_t length_seconds,
                                                      int flags) const {
  ASSIGN_OR_RETURN(
      Fd fd,
      CheckedFd(openat(directory_.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600), name));
  auto file = std::make_shared<FileInput>(std::move(fd));
  return Segment{name, length_seconds, file, file->size().value_or(0)};
}

// The id is the target of a symbolic link, so it is written whole or not at all, and needs no block of a full disk.
std::string Archive::KeepId(const std::string& fresh) {
  constexpr const char* kName = "id";
  directory_is_dirty_ = true;
  std::string id(fresh.size(), '\0');
  if (symlinkat(fresh.c_str(), directory_.get(), kName) == 0) return fresh;
  return readlinkat(directory_.get(), kName, id.data(), id.size()) == std::ssize(id) ? Printable(id) : fresh;
}

Archive::Found Archive::Load() {
  std::map<std::string, int64_t> lengths;
  for (const std::string& name : ListDirectory(PathOf(directory_))) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(absl::StripSuffix(name, "s.memd"), '-');
    uint64_t number = 0;
    int64_t length = 0;
    if (!absl::SimpleAtoi(parts.first, &number) || !absl::SimpleAtoi(parts.second, &length) ||
        name != SegmentName(number, length)) {
      continue;
    }
    next_number_ = std::max(next_number_, number + 1);
    lengths[name] = length;
  }

  Found found;
  for (const auto& [name, length] : lengths) {
    absl::StatusOr<Segment> segment = OpenSegment(name, length, O_RDWR);
    if (!segment.ok()) segment = OpenSegment(name, length, O_RDONLY);
    const absl::StatusOr<StoredFile> stored = segment.ok() ? ReadStored(segment->file) : segment.status();
    if (!stored.ok() || stored->has_later_version) {
      found.warnings.push_back(absl::StrCat("history in ", name, " is left as it is, and unused: ",
                                            stored.ok() ? "a later version wrote it" : stored.status().message()));
      continue;
    }
    if (stored->damaged_bytes > 0) {
      found.warnings.push_back(absl::StrCat(stored->damaged_bytes, " torn or damaged bytes of ", name, " are skipped"));
    }
    segment->windows = stored->windows.size();
    segment->is_dirty = true;  // The last run may have been killed.
    segment->is_sealed = stored->damaged_bytes > 0;
    if (segment->is_sealed)
      damaged_until_ = std::max(damaged_until_, absl::TimeFromTimespec(StatusOf(segment->file->fd()).st_mtim));
    segments_.push_back(*std::move(segment));
    found.windows.insert(found.windows.end(), stored->windows.begin(), stored->windows.end());
  }
  return found;
}

absl::StatusOr<Archive::Segment*> Archive::SegmentFor(int64_t length_seconds) {
  const auto last = std::ranges::find(segments_.rbegin(), segments_.rend(), length_seconds, &Segment::length_seconds);
  if (last != segments_.rend() && !last->is_sealed && last->windows < kMaxSegmentWindows &&
      last->bytes < max_bytes_ / kSegmentsInBudget) {
    return &*last;
  }
  ASSIGN_OR_RETURN(Segment segment,
                   OpenSegment(SegmentName(next_number_++, length_seconds), length_seconds, O_RDWR | O_CREAT | O_EXCL));
  directory_is_dirty_ = true;
  return &segments_.emplace_back(std::move(segment));
}

absl::StatusOr<WindowPtr> Archive::Write(const Window& window) {
  const absl::StatusOr<std::string> record = EncodeWindow(window);
  ASSIGN_OR_RETURN(Segment* const found, record.ok() ? SegmentFor(window.length_seconds) : record.status());
  Segment& segment = *found;
  const Fd& fd = segment.file->fd();
  lseek(fd.get(), static_cast<off_t>(segment.bytes), SEEK_SET);
  if (absl::Status status = WriteAll(fd, *record); !status.ok()) {
    segment.is_sealed = true;
    if (ftruncate(fd.get(), static_cast<off_t>(segment.bytes)) != 0) segment.bytes += record->size();
    return status;
  }
  segment.bytes += record->size();
  ++segment.windows;
  segment.is_dirty = true;

  Window saved = window;
  saved.body = segment.file;
  uint64_t offset = segment.bytes - window.packed_bytes();
  for (StoredTable& table : saved.tables) table.offset = std::exchange(offset, offset + table.bytes);
  return std::make_shared<const Window>(std::move(saved));
}

absl::Status Archive::Sync() {
  absl::Status status;
  for (Segment& segment : segments_) {
    if (!std::exchange(segment.is_dirty, false) || fdatasync(segment.file->fd().get()) == 0) continue;
    status = ErrnoStatus(errno, "sync");
    segment.is_sealed = true;
  }
  if (std::exchange(directory_is_dirty_, false) && fsync(directory_.get()) != 0) status = ErrnoStatus(errno, "sync");
  return status;
}

std::optional<uint64_t> Archive::FreeBytes() const {
  struct statvfs volume = {};
  if (fstatvfs(directory_.get(), &volume) != 0 || volume.f_blocks == 0) return std::nullopt;
  return volume.f_bavail * volume.f_frsize;
}

absl::flat_hash_set<const Input*> Archive::FindDeleted() {
  absl::flat_hash_set<const Input*> deleted;
  // Deleting a file changes its directory, which spares a look at each segment every second.
  const absl::Time changed = absl::TimeFromTimespec(StatusOf(directory_).st_mtim);
  const bool is_settled = absl::Now() - changed > absl::Seconds(2);  // Two changes may get the same time.
  if (changed == std::exchange(directory_changed_, changed) && is_settled) return deleted;
  for (Segment& segment : segments_) {
    if (StatusOf(segment.file->fd()).st_nlink > 0) continue;
    segment.is_sealed = true;
    deleted.insert(segment.file.get());
  }
  return deleted;
}

void Archive::DeleteAllBut(const absl::flat_hash_set<const Input*>& bodies) {
  segments_.remove_if([&](const Segment& segment) {
    return !bodies.contains(segment.file.get()) &&
           (unlinkat(directory_.get(), segment.name.c_str(), 0) == 0 || errno == ENOENT);
  });
}

uint64_t Archive::bytes(int64_t length_seconds) const {
  uint64_t bytes = length_seconds == 0 ? 4 * kBlockBytes : 0;  // The directories.
  for (const Segment& segment : segments_) {
    if (length_seconds == 0 || segment.length_seconds == length_seconds) bytes += InBlocks(segment.bytes);
  }
  return bytes;
}

uint64_t Archive::BytesFor(const Window& window) { return InBlocks(window.packed_bytes()) + 2 * kBlockBytes; }

}  // namespace memd
