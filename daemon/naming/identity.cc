#include "daemon/naming/identity.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/time/time.h"
#include "base/bits.h"
#include "daemon/discovery/proc.h"
#include "daemon/naming/elf_file.h"

namespace memd {
namespace {

// On btrfs and overlayfs, stat() and a mapping disagree about a file's device. So ask what a mapping of it would say.
bool MapsAs(const Fd& fd, const perf::FileId& id) {
  void* const page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, fd.get(), 0);
  if (page == MAP_FAILED) return false;
  const absl::Cleanup unmap = [page] { munmap(page, 1); };
  return std::ranges::any_of(ParseMaps(ReadText("/proc/self/maps").value_or(""), 0), [&](const perf::Mmap& mapping) {
    return mapping.start == reinterpret_cast<uintptr_t>(page) && mapping.file.major == id.major &&
           mapping.file.minor == id.minor && mapping.file.inode == id.inode;
  });
}

}  // namespace

// perf keeps 20 bytes, and older versions pad a shorter id with zeros.
bool SameBuildId(std::string recorded, std::string actual) {
  constexpr size_t kRecordedBytes = 20;
  if (actual.empty() || recorded.empty()) return false;
  recorded.resize(kRecordedBytes);
  actual.resize(kRecordedBytes);
  return recorded == actual;
}

bool HasBuildId(const Fd& file, const std::string& recorded) {
  const std::optional<ElfFile> elf = ElfFile::Open(file);
  return elf && SameBuildId(recorded, elf->BuildId());
}

bool HasInode(const Fd& file, const perf::FileId& id) {
  if (id.inode == 0) return false;
  // File systems reuse inode numbers at once; the generation tells the new file from the old.
  // `perf inject --jit` gives each file that it makes the generation 1, whatever the real one is.
  constexpr uint64_t kMadeUpGeneration = 1;
  uint64_t generation = 0;
  if (id.generation > kMadeUpGeneration && ioctl(file.get(), FS_IOC_GETVERSION, &generation) == 0 &&
      generation != id.generation) {
    return false;
  }
  const struct stat status = StatusOf(file);
  return (status.st_ino == id.inode && status.st_dev == makedev(id.major, id.minor)) || MapsAs(file, id);
}

uint64_t StampOf(const Fd& file) {
  const struct stat status = StatusOf(file);
  const auto written_ns = static_cast<uint64_t>(absl::ToUnixNanos(absl::TimeFromTimespec(status.st_mtim)));
  return (written_ns * kHashMultiplier + status.st_size) * 2 + 1;
}

bool HasChecksum(const Fd& file, uint32_t crc) {
  constexpr off_t kMaxBytes = off_t{256} << 20;  // Anything that large has a build id.
  const off_t size = StatusOf(file).st_size;
  if (size > kMaxBytes) return false;
  std::vector<uint8_t> buffer(size_t{64} << 10);
  uint32_t sum = 0;
  for (off_t offset = 0; offset < size;) {
    const ssize_t read = pread(file.get(), buffer.data(), buffer.size(), offset);
    if (read <= 0) return false;
    sum = crc32_z(sum, buffer.data(), read);
    offset += read;
  }
  return sum == crc;
}

}  // namespace memd
