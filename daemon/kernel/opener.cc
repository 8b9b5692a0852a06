#include "daemon/kernel/opener.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"

namespace memd {
namespace {

std::string PathOf(const BinaryLocation& location) {
  switch (location.via) {
    case BinaryLocation::Via::kMapping:
      return absl::StrCat("/proc/", location.pid, "/map_files/", absl::Hex(location.start), "-",
                          absl::Hex(location.end));
    case BinaryLocation::Via::kProcessRoot:
      return absl::StrCat("/proc/", location.pid, "/root", location.path);
    default:
      return location.path;
  }
}

}  // namespace

absl::StatusOr<Fd> DirectOpener::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  perf::Attr writable = attr;  // The kernel writes its own size back when it refuses ours.
  const auto result = syscall(SYS_perf_event_open, &writable, /*pid=*/-1, cpu, leader == nullptr ? -1 : leader->get(),
                              PERF_FLAG_FD_CLOEXEC);
  return CheckedFd(static_cast<int>(result), "perf_event_open");
}

absl::StatusOr<Fd> DirectOpener::OpenMaps(uint32_t pid) { return Open(absl::StrCat("/proc/", pid, "/maps"), O_RDONLY); }

absl::StatusOr<Fd> DirectOpener::OpenBinary(const BinaryLocation& location) {
  // Opening a FIFO can block and opening a device can act on it, so look first through a handle that does neither.
  const std::string path = PathOf(location);
  const absl::StatusOr<Fd> handle = Open(path, O_PATH);
  if (!handle.ok()) return handle.status();
  struct stat status = {};
  // The files of /proc and /sys pass for regular ones, and reading some has effects, but none of them takes up blocks.
  if (fstat(handle->get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 || status.st_blocks == 0) {
    return ErrnoStatus(ENOEXEC, path);
  }
  absl::StatusOr<Fd> file = Open(absl::StrCat("/proc/self/fd/", handle->get()), O_RDONLY | O_NONBLOCK);
  if (!file.ok()) return file;
  std::array<char, SELFMAG> magic{};
  if (pread(file->get(), magic.data(), SELFMAG, 0) != SELFMAG || std::memcmp(magic.data(), ELFMAG, SELFMAG) != 0) {
    return ErrnoStatus(ENOEXEC, path);
  }
  return file;
}

}  // namespace memd
