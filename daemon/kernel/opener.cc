#include "daemon/kernel/opener.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"
#include "daemon/kernel/process_facts.h"

namespace memd {
namespace {

// `others_bit` is S_IROTH or S_IXOTH.
bool Permits(const struct stat& file, User user, mode_t others_bit) {
  return user.uid == 0 || user.uid == file.st_uid ||
         (file.st_mode & (user.gid == file.st_gid ? others_bit << 3 : others_bit)) != 0;
}

// Our own rights would let a process lead us anywhere, so each step is checked against the reader's.
absl::StatusOr<Fd> Walk(const std::string& root, const std::string& path, User reader) {
  absl::StatusOr<Fd> handle = Open(root, O_PATH | O_DIRECTORY);
  for (const absl::string_view name : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    RETURN_IF_ERROR(handle.status());
    if (name == ".." || !Permits(StatusOf(*handle), reader, S_IXOTH)) return ErrnoStatus(EACCES, path);
    handle = CheckedFd(openat(handle->get(), std::string(name).c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC), path);
  }
  if (handle.ok() && !Permits(StatusOf(*handle), reader, S_IROTH)) return ErrnoStatus(EACCES, path);
  return handle;
}

std::string DirectoryOf(uint32_t pid) { return absl::StrCat("/proc/", RunningThreadOf("/proc", pid)); }
std::string RootOf(uint32_t pid) { return DirectoryOf(pid) + "/root"; }

absl::StatusOr<Fd> HandleOf(const BinaryLocation& at) {
  switch (at.via) {
    case BinaryLocation::Via::kMapping:
      return Open(absl::StrCat(DirectoryOf(at.pid), "/map_files/", absl::Hex(at.start), "-", absl::Hex(at.end)),
                  O_PATH);
    case BinaryLocation::Via::kProcessRoot:
      return Walk(RootOf(at.pid), at.path, at.reader);
    case BinaryLocation::Via::kOwnRoot:
      return Walk("/", at.path, at.reader);
    default:
      return Open(at.path, O_PATH);
  }
}

// The files of /proc and /sys pass for regular ones, and reading some has effects, but none of them takes up blocks.
bool HoldsData(const struct stat& file) { return file.st_size > 0 && file.st_blocks > 0; }

// A core dump is an ELF file too.
bool HoldsCode(const Fd& file) {
  Elf32_Ehdr header{};
  if (pread(file.get(), &header, sizeof(header), 0) != sizeof(header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return false;
  const bool is_native = (header.e_ident[EI_DATA] == ELFDATA2MSB) == (std::endian::native == std::endian::big);
  const uint16_t type = is_native ? header.e_type : std::rotl(header.e_type, 8);
  return type == ET_EXEC || type == ET_DYN || type == ET_REL;
}

}  // namespace

absl::StatusOr<Fd> OpenRegular(const absl::StatusOr<Fd>& handle) {
  RETURN_IF_ERROR(handle.status());
  if (!S_ISREG(StatusOf(*handle).st_mode)) return ErrnoStatus(ENOEXEC, "not a regular file");
  return Open(PathOf(*handle), O_RDONLY | O_NONBLOCK);
}

// `attr` is a copy, since the kernel writes its own size back when it refuses ours.
absl::StatusOr<Fd> PerfEventOpen(perf::Attr attr, int tid, uint32_t cpu, const Fd* leader) {
  const auto result = syscall(SYS_perf_event_open, &attr, tid, static_cast<int>(cpu),
                              leader == nullptr ? -1 : leader->get(), PERF_FLAG_FD_CLOEXEC);
  return CheckedFd(static_cast<int>(result), "perf_event_open");
}

absl::StatusOr<Fd> DirectOpener::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  return PerfEventOpen(attr, kAnyTask, cpu, leader);
}

absl::StatusOr<Fd> CommandOpener::OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) {
  perf::Attr following = attr;
  following.flags |= perf::flag::kInherit;
  absl::StatusOr<Fd> event = PerfEventOpen(following, static_cast<int>(pid_), cpu, leader);
  if (ErrnoOf(event.status()) != EACCES) return event;
  following.flags |= perf::flag::kUserOnly;
  event = PerfEventOpen(following, static_cast<int>(pid_), cpu, leader);
  if (event.ok()) is_user_only_.store(true, std::memory_order_relaxed);
  return event;
}

absl::StatusOr<Fd> DirectOpener::OpenMaps(uint32_t pid) { return Open(DirectoryOf(pid) + "/maps", O_RDONLY); }

absl::StatusOr<Fd> DirectOpener::OpenKernelSymbols() { return Open("/proc/kallsyms", O_RDONLY); }

absl::StatusOr<Fd> DirectOpener::OpenBinary(const BinaryLocation& location) {
  const absl::StatusOr<Fd> handle = HandleOf(location);
  if (handle.ok() && !HoldsData(StatusOf(*handle))) return ErrnoStatus(ENOEXEC, location.path);
  absl::StatusOr<Fd> file = OpenRegular(handle);
  RETURN_IF_ERROR(file.status());
  if (!HoldsCode(*file)) return ErrnoStatus(ENOEXEC, location.path);
  return file;
}

absl::StatusOr<Fd> DirectOpener::OpenJitMap(uint32_t pid) {
  const std::optional<ProcessFacts> process = ProcessFacts::Read("/proc", RunningThreadOf("/proc", pid));
  if (!process) return ErrnoStatus(ESRCH, "the process");
  const std::string path = absl::StrCat("/tmp/perf-", process->inner_pid, ".map");
  const absl::StatusOr<Fd> handle = Walk(RootOf(pid), path, {process->uid, process->gid});
  RETURN_IF_ERROR(handle.status());
  const struct stat file = StatusOf(*handle);
  // A server may make its map before it gives up root.
  const bool is_own = file.st_uid == process->uid || (file.st_uid == 0 && HoldsData(file));
  if (!is_own || file.st_nlink != 1) return ErrnoStatus(EACCES, path);
  constexpr absl::Duration kRounding = absl::Milliseconds(50);  // Start times and file times are rounded to a tick.
  if (absl::TimeFromTimespec(file.st_mtim) + kRounding < absl::Now() - process->age) return ErrnoStatus(ESTALE, path);
  return OpenRegular(handle);
}

}  // namespace memd
