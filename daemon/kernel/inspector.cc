#include "daemon/kernel/inspector.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "daemon/kernel/opener.h"

namespace memd {
namespace {

// The PROCMAP_QUERY request of Linux 6.11, which installed headers may lack.
struct MappingQuery {
  static constexpr uint64_t kExecutable = 4;

  uint64_t size = sizeof(MappingQuery);
  uint64_t required_flags = kExecutable;
  uint64_t address = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  std::array<uint64_t, 8> unused = {};
};
constexpr auto kQueryMapping = _IOWR('f', 17, MappingQuery);

// Whether one executable mapping holds all the bytes from `start` to `end`.
bool IsCode(const Fd& maps, uint64_t start, uint64_t end) {
  MappingQuery query{.address = start};
  if (ioctl(maps.get(), kQueryMapping, &query) == 0) return end <= query.end;
  if (errno != ENOTTY) return false;

  constexpr uint64_t kMaxMapsBytes = 16 << 20;  // Twice what the kernel's default limit on mappings takes.
  bool found = false;
  ReadLines(maps, 0, kMaxMapsBytes, [&](absl::string_view line) {
    // "7f00a000-7f00c000 r-xp ..."
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    if (found || fields.size() < 3 || !absl::StrContains(fields[1], 'x')) return;
    const std::pair<absl::string_view, absl::string_view> range = absl::StrSplit(fields[0], '-');
    uint64_t first = 0;
    uint64_t last = 0;
    found = absl::SimpleHexAtoi(range.first, &first) && absl::SimpleHexAtoi(range.second, &last) && first <= start &&
            end <= last;
  });
  return found;
}

absl::Status ReadMemory(uint32_t pid, uint64_t address, std::span<std::byte> bytes) {
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote{reinterpret_cast<void*>(address), bytes.size()};  // NOLINT(performance-no-int-to-ptr)
  ASSIGN_OR_RETURN(const size_t size, CheckedSize(process_vm_readv(static_cast<pid_t>(pid), &local, 1, &remote, 1, 0)));
  return size == bytes.size() ? absl::OkStatus() : ErrnoStatus(EFAULT, "reading a process");
}

}  // namespace

absl::StatusOr<Fd> DirectInspector::OpenWatchpoint(const perf::Attr& attr, uint32_t tid) {
  return PerfEventOpen(attr, static_cast<int>(tid), kAnyCpu, nullptr);
}

absl::StatusOr<Fd> DirectInspector::OpenPagemap(uint32_t pid) {
  return Open(absl::StrCat("/proc/", pid, "/pagemap"), O_RDONLY);
}

absl::StatusOr<Fd> DirectInspector::OpenPageFlags() { return Open("/proc/kpageflags", O_RDONLY); }

absl::Status DirectInspector::ReadCode(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) {
  const uint64_t end = address + bytes.size();
  if (bytes.size() > kMaxCodeBytes || end <= address) return ErrnoStatus(EINVAL, "reading code");
  ASSIGN_OR_RETURN(const Fd maps, DirectOpener().OpenMaps(pid));
  if (!IsCode(maps, address, end)) return ErrnoStatus(EACCES, "reading code");
  RETURN_IF_ERROR(ReadMemory(pid, address, std::as_writable_bytes(bytes)));
  // The process may have put data in the code's place meanwhile, or have made way for another.
  if (IsCode(maps, address, end)) return absl::OkStatus();
  std::ranges::fill(bytes, 0);
  return ErrnoStatus(EACCES, "reading code");
}

// The kernel tells a thread's segment bases only to a debugger that has stopped it. But glibc registers each thread's
// list of robust futexes, whose head lies within the control block, and the block's first and third words both hold
// the block's own address.
absl::StatusOr<uint64_t> DirectInspector::ThreadPointer(uint32_t tid) {
  constexpr size_t kWordsBeforeHead = 128;  // The head is 92 words into the block on x86-64.
  uint64_t head = 0;
  size_t head_bytes = 0;
  if (syscall(SYS_get_robust_list, tid, &head, &head_bytes) != 0) return ErrnoStatus(errno, "get_robust_list");
  std::array<uint64_t, kWordsBeforeHead> words{};
  const uint64_t first = head - sizeof(words);
  RETURN_IF_ERROR(ReadMemory(tid, first, std::as_writable_bytes(std::span(words))));
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    const uint64_t address = first + i * sizeof(uint64_t);
    if (words[i] == address && words[i + 2] == address) return address;
  }
  return ErrnoStatus(ENOENT, "the thread's control block");
}

}  // namespace memd
