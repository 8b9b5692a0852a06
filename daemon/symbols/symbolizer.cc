#include "daemon/symbols/symbolizer.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "daemon/host/proc.h"
#include "daemon/symbols/elf_file.h"

namespace memd {
namespace {

// perf keeps 20 bytes, and older versions pad a shorter id with zeros.
bool SameBuildId(std::string recorded, std::string actual) {
  constexpr size_t kRecordedBytes = 20;
  if (actual.empty()) return false;
  recorded.resize(kRecordedBytes);
  actual.resize(kRecordedBytes);
  return recorded == actual;
}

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

bool SameFile(const Fd& fd, const perf::FileId& id) {
  struct stat status = {};
  if (id.inode == 0 || fstat(fd.get(), &status) != 0) return false;
  // File systems reuse inode numbers at once; the generation tells the new file from the old.
  uint64_t generation = 0;
  if (id.generation != 0 && ioctl(fd.get(), FS_IOC_GETVERSION, &generation) == 0 && generation != id.generation) {
    return false;
  }
  return (status.st_ino == id.inode && status.st_dev == makedev(id.major, id.minor)) || MapsAs(fd, id);
}

}  // namespace

std::shared_ptr<const SymbolTable> Symbolizer::SymbolsOf(const Object& object) {
  std::string identity = object.Identity();
  if (const auto found = by_identity_.find(identity); found != by_identity_.end()) {
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().symbols;
  }
  const Entry& entry = entries_.emplace_front(Entry{std::move(identity), std::make_shared<SymbolTable>(Load(object))});
  by_identity_.emplace(entry.identity, entries_.begin());
  bytes_ += entry.bytes();
  while (bytes_ > options_.max_bytes && entries_.size() > 1) {
    bytes_ -= entries_.back().bytes();
    by_identity_.erase(entries_.back().identity);
    entries_.pop_back();
  }
  return entry.symbols;
}

SymbolTable Symbolizer::Load(const Object& object) {
  if (object.path.empty()) return {};
  using Via = BinaryLocation::Via;
  struct Candidate {
    BinaryLocation location;
    bool vouched_for = false;
  };
  std::vector<Candidate> candidates;
  if (!options_.symfs.empty()) candidates.push_back({{.path = options_.symfs + object.path}, true});
  if (options_.live) {
    for (const Via via : {Via::kMapping, Via::kProcessRoot}) {
      candidates.push_back({{via, object.path, object.mapped_by_pid, object.mapped_start, object.mapped_end}});
    }
  }
  candidates.push_back({{.path = object.path}});

  for (const auto& [location, vouched_for] : candidates) {
    const absl::StatusOr<Fd> fd = opener_.OpenBinary(location);
    if (!fd.ok()) continue;
    const std::optional<ElfFile> elf = ElfFile::Open(*fd);
    if (!elf) continue;
    const std::string& build_id = object.file.build_id;
    if (build_id.empty() ? vouched_for || SameFile(*fd, object.file) : SameBuildId(build_id, elf->BuildId())) {
      return elf->ReadSymbols();
    }
  }
  return {};
}

}  // namespace memd
