#include "daemon/naming/finder.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdlib>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "daemon/discovery/proc.h"
#include "daemon/naming/elf_file.h"
#include "daemon/naming/identity.h"

namespace memd {
namespace {

using Via = BinaryLocation::Via;

constexpr absl::Duration kHoldFor = absl::Seconds(10);
constexpr size_t kMaxHeld = 1024;
constexpr absl::string_view kDebugDirectory = "/usr/lib/debug";

// "/.build-id/ab/cdef"
std::string IdPath(const std::string& build_id) {
  const std::string hex = absl::BytesToHexString(build_id);
  return absl::StrCat("/.build-id/", hex.substr(0, 2), "/", hex.substr(2));
}

// The same whatever the file holds at the moment.
std::string HeldKey(MappedFile file) {
  file.id.stamp = 0;
  return file.Identity();
}

// The kernel maps the whole ELF file, which ends with its section headers.
Fd CopyOwnVdso() {
  const auto* image = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));  // NOLINT(*-no-int-to-ptr)
  if (image == nullptr) return {};
  Fd file(memfd_create("vdso", MFD_CLOEXEC));
  const size_t size = image->e_shoff + size_t{image->e_shnum} * image->e_shentsize;
  return WriteAll(file, {reinterpret_cast<const char*>(image), size}).ok() ? std::move(file) : Fd();
}

}  // namespace

Finder::Finder(Opener& opener, const Clock& clock, Options options)
    : opener_(opener), clock_(clock), options_(std::move(options)) {
  if (options_.live) return;
  if (!options_.symfs.empty()) caches_.push_back(options_.symfs + "/.debug");
  if (const char* chosen = std::getenv("PERF_BUILDID_DIR")) caches_.emplace_back(chosen);
  if (const char* home = std::getenv("HOME")) caches_.push_back(absl::StrCat(home, "/.debug"));
}

std::vector<std::string> Finder::PathsOfId(const std::string& build_id, bool is_debug) const {
  if (build_id.empty()) return {};
  std::vector<std::string> ids = {build_id};
  // Older versions of perf pad an MD5 sum with zeros, and do not say so.
  if (build_id.size() == 20 && build_id.ends_with(std::string(4, '\0'))) ids.push_back(build_id.substr(0, 16));
  std::vector<std::string> paths;
  for (const std::string& id : ids) {
    for (const std::string& cache : caches_) {
      for (const char* file : {is_debug ? "/debug" : "", "/elf"})
        paths.push_back(absl::StrCat(cache, IdPath(id), file));
    }
    if (!is_debug) continue;
    const std::string path = absl::StrCat(kDebugDirectory, IdPath(id), ".debug");
    if (!options_.symfs.empty()) paths.push_back(options_.symfs + path);
    paths.push_back(path);
  }
  return paths;
}

std::vector<BinaryLocation> Finder::PlacesOf(const MappedFile& file, uint32_t pid) const {
  if (!options_.live) {
    std::vector<BinaryLocation> places = {{.path = file.path}};
    for (std::string& path : PathsOfId(file.id.build_id, /*is_debug=*/false))
      places.push_back({.path = std::move(path)});
    return places;
  }
  std::vector<BinaryLocation> places = {{Via::kMapping, file.path, file.pid, file.start, file.end},
                                        {Via::kProcessRoot, file.path, file.pid}};
  if (pid != 0 && pid != file.pid) places.push_back({Via::kProcessRoot, file.path, pid});
  places.push_back({Via::kOwnRoot, file.path});
  return places;
}

Fd Finder::OpenBinary(const MappedFile& file, uint32_t pid) {
  const auto open = [&](const BinaryLocation& place, bool is_vouched_for = false) {
    Fd fd = opener_.OpenBinary(place).value_or(Fd());
    const std::string& build_id = file.id.build_id;
    if (!fd.valid()) return fd;
    if (!build_id.empty()) return HasBuildId(fd, build_id) ? std::move(fd) : Fd();
    // A process that still has the file mapped runs what it holds now, so a mere `touch` costs that one no names.
    const bool is_unchanged = file.id.stamp == 0 || place.via == Via::kMapping || StampOf(fd) == file.id.stamp;
    return is_vouched_for || (is_unchanged && HasInode(fd, file.id)) ? std::move(fd) : Fd();
  };
  Fd fd = options_.symfs.empty() ? Fd() : open({.path = options_.symfs + file.path}, /*is_vouched_for=*/true);
  for (const BinaryLocation& place : PlacesOf(file, pid)) {
    if (!fd.valid()) fd = open(place);
  }
  if (fd.valid() || !options_.live) return fd;
  // It has been deleted or replaced, and a mapping can be opened only by its present bounds.
  for (const uint32_t holder : {pid, file.pid}) {
    for (const perf::Mmap& mmap : ReadMaps(opener_, holder)) {
      if (!mmap.executable || !mmap.path.starts_with(file.path)) continue;
      fd = open({Via::kMapping, file.path, holder, mmap.start, mmap.start + mmap.size});
      if (fd.valid()) return fd;
      break;
    }
  }
  return fd;
}

Fd Finder::OpenDebugFile(const MappedFile& file, uint32_t pid, const Fd& binary) {
  const std::optional<ElfFile> elf = ElfFile::Open(binary);
  const auto is_enough = [&](const ElfFile& each) {
    return options_.wants_dwarf ? each.Find(".debug_info") != nullptr : each.Find(SHT_SYMTAB) != nullptr;
  };
  if (!elf || is_enough(*elf)) return {};
  const std::string build_id = elf->BuildId();
  const std::optional<ElfFile::DebugLink> link = elf->ReadDebugLink();
  std::vector<BinaryLocation> places;
  for (std::string& path : PathsOfId(build_id, /*is_debug=*/true)) places.push_back({.path = std::move(path)});

  // It is the binary's owner who chose these.
  const struct stat status = StatusOf(binary);
  const auto add = [&](const std::string& path) {
    if (!options_.symfs.empty()) places.push_back({.path = options_.symfs + path});
    const User owner{status.st_uid, status.st_gid};
    if (options_.live) places.push_back({Via::kProcessRoot, path, pid == 0 ? file.pid : pid, 0, 0, owner});
    places.push_back({options_.live ? Via::kOwnRoot : Via::kPath, path, 0, 0, 0, owner});
  };
  if (options_.live && !build_id.empty()) add(absl::StrCat(kDebugDirectory, IdPath(build_id), ".debug"));
  if (link) {
    const std::string directory = file.path.substr(0, file.path.rfind('/') + 1);
    for (const std::string& each : {directory, directory + ".debug/", absl::StrCat(kDebugDirectory, directory)}) {
      add(each + link->name);
    }
  }
  for (const BinaryLocation& place : places) {
    Fd fd = opener_.OpenBinary(place).value_or(Fd());
    const std::optional<ElfFile> debug = ElfFile::Open(fd);
    if (!debug || !is_enough(*debug)) continue;
    if (build_id.empty() ? link && HasChecksum(fd, link->crc) : debug->BuildId() == build_id) return fd;
  }
  return {};
}

bool Finder::Holds(const MappedFile& file) {
  const MutexLock lock(mutex_);
  return binaries_.contains(HeldKey(file));
}

std::shared_ptr<const BinaryFiles> Finder::Reuse(const MappedFile& file) {
  std::shared_ptr<const BinaryFiles> files;
  {
    const MutexLock lock(mutex_);
    const auto held = binaries_.find(HeldKey(file));
    if (held == binaries_.end()) return nullptr;
    held->second.since = clock_.Uptime();
    files = held->second.files;
  }
  const bool is_wanted = file.id.stamp == 0 || file.id.stamp == files->stamp;
  return is_wanted && StampOf(files->binary) == files->stamp ? files : nullptr;
}

std::shared_ptr<const BinaryFiles> Finder::Find(const MappedFile& file, uint32_t pid) {
  if (std::shared_ptr<const BinaryFiles> held = Reuse(file)) return held;
  const auto files = std::make_shared<BinaryFiles>();
  files->binary = OpenBinary(file, pid);
  if (!files->binary.valid()) return nullptr;
  files->stamp = StampOf(files->binary);
  if (const std::optional<ElfFile> elf = ElfFile::Open(files->binary)) files->build_id = elf->BuildId();
  files->debug = OpenDebugFile(file, pid, files->binary);
  const std::string key = HeldKey(file);
  const MutexLock lock(mutex_);
  if (options_.live && (binaries_.size() < kMaxHeld || binaries_.contains(key)))
    binaries_[key] = {files, clock_.Uptime()};
  return files;
}

std::optional<MappedFile> Finder::Identify(const MappedFile& file, uint32_t pid) {
  const std::shared_ptr<const BinaryFiles> files = Find(file, pid);
  if (files == nullptr) return std::nullopt;
  MappedFile identified = file;
  identified.id.stamp = files->stamp;
  if (!files->build_id.empty()) identified.id = {.build_id = files->build_id};
  return identified;
}

std::shared_ptr<const BinaryFiles> Finder::FindVdso(const VdsoCode& vdso) {
  const auto files = std::make_shared<BinaryFiles>();
  files->binary = CopyOwnVdso();
  bool is_it = vdso.build_id.empty() ? options_.live : HasBuildId(files->binary, vdso.build_id);
  for (size_t i = 0; !is_it && !vdso.build_id.empty() && i < caches_.size(); ++i) {
    files->binary = opener_.OpenBinary({.path = caches_[i] + IdPath(vdso.build_id) + "/vdso"}).value_or(Fd());
    is_it = HasBuildId(files->binary, vdso.build_id);
  }
  if (!is_it) return nullptr;
  files->debug = OpenDebugFile({.path = "[vdso]"}, 0, files->binary);
  return files;
}

// As with perf, it is for the user to see that the map is from the recorded run.
absl::StatusOr<Fd> Finder::OpenRecordedJitMap(uint32_t pid) const {
  absl::StatusOr<Fd> fd =
      OpenRegular(Open(absl::StrCat(options_.symfs, "/tmp/perf-", pid, ".map"), O_PATH | O_NOFOLLOW));
  if (!fd.ok() || !options_.symfs.empty() || geteuid() == 0) return fd;
  const uid_t owner = StatusOf(*fd).st_uid;
  return owner == 0 || owner == geteuid() ? std::move(fd) : ErrnoStatus(EACCES, "another user's map");
}

std::shared_ptr<const Fd> Finder::FindJitMap(uint32_t pid) {
  Held<Fd> held;
  {
    const MutexLock lock(mutex_);
    if (const auto found = jit_maps_.find(pid); found != jit_maps_.end()) held = found->second;
  }
  // It is opened anew while it can be, since it may have been replaced.
  if (held.files != nullptr && clock_.Uptime() - held.since < kHoldFor / 4) return held.files;
  absl::StatusOr<Fd> fd = options_.live ? opener_.OpenJitMap(pid) : OpenRecordedJitMap(pid);
  if (!fd.ok()) return held.files;
  held = {std::make_shared<const Fd>(*std::move(fd)), clock_.Uptime()};
  const MutexLock lock(mutex_);
  if (options_.live && (jit_maps_.size() < kMaxHeld || jit_maps_.contains(pid))) jit_maps_[pid] = held;
  return held.files;
}

std::vector<Fd> Finder::FindKernel(const KernelCode& kernel) {
  std::vector<Fd> files;
  const auto add = [&](absl::StatusOr<Fd> fd) {
    if (fd.ok()) files.push_back(*std::move(fd));
  };
  if (options_.live) add(opener_.OpenKernelSymbols());
  if (options_.live || kernel.anchor.empty() || kernel.anchor_address == 0 || kernel.build_id.empty()) return files;

  for (const std::string& cache : caches_)
    add(OpenRegular(Open(cache + IdPath(kernel.build_id) + "/kallsyms", O_PATH)));
  const absl::StatusOr<Fd> notes = Open("/sys/kernel/notes", O_RDONLY);
  if (notes.ok() && SameBuildId(kernel.build_id, BuildIdIn(ReadAll(*notes).value_or(""), std::endian::native))) {
    add(opener_.OpenKernelSymbols());
  }
  std::vector<std::string> images = PathsOfId(kernel.build_id, /*is_debug=*/true);
  if (!options_.symfs.empty()) images.push_back(options_.symfs + "/vmlinux");
  for (const std::string& path : images) {
    absl::StatusOr<Fd> image = opener_.OpenBinary({.path = path});
    if (image.ok() && HasBuildId(*image, kernel.build_id)) add(std::move(image));
  }
  return files;
}

void Finder::ReleaseOld() {
  const auto is_old = [now = clock_.Uptime()](const auto& entry) { return now - entry.second.since > kHoldFor; };
  const MutexLock lock(mutex_);
  absl::erase_if(binaries_, is_old);
  absl::erase_if(jit_maps_, is_old);
}

void Finder::ReleaseJitMap(uint32_t pid) {
  const MutexLock lock(mutex_);
  jit_maps_.erase(pid);
}

}  // namespace memd
