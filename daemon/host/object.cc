#include "daemon/host/object.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/printable.h"

namespace memd {
namespace {

constexpr absl::string_view kDeleted = " (deleted)";
constexpr absl::string_view kKernelPath = "[kernel.kallsyms]";

struct KnownMapping {
  absl::string_view prefix;
  absl::string_view memory_kind;
  absl::string_view name = {};  // In place of its own.
  bool may_hold_jit = true;
};

// The first that matches applies. The kernel gives shared anonymous memory the name of a deleted file.
constexpr KnownMapping kKnownMappings[] = {
    {"//anon", "anon", "[anon]"},
    {"[anon:", "anon"},
    {"[heap]", "heap"},
    {"[stack", "stack", {}, false},
    {"[anon_shmem:", "shm"},
    {"/dev/zero (deleted)", "shm", "[shm]"},
    {"/dev/zero", "anon", "[anon]"},
    {"/anon_hugepage", "anon"},
    {"/memfd:", "shm"},
    {"/SYSV", "shm"},
    {"/dev/shm/", "shm", {}, false},
    {"[", "kernel", {}, false},  // Such as [vdso].
    {"", "file", {}, false},
};

std::string BaseName(absl::string_view path) {
  return Printable(IsFilePath(path) ? path.substr(path.rfind('/') + 1) : path);
}

Object KernelObject(const perf::Mmap& mmap) {
  Object object{.name = BaseName(mmap.path), .memory_kind = "kernel"};
  absl::string_view anchor = mmap.path;
  const bool is_core = absl::ConsumePrefix(&anchor, kKernelPath);
  if (is_core) object.name = std::string(Object::kKernelName);
  if (IsFilePath(mmap.path)) {
    object.file = MappedFile{mmap.path, mmap.file};
  } else {
    object.kernel = {mmap.file.build_id, std::string(is_core ? anchor : ""), mmap.file_offset, mmap.file.generation};
    object.address = mmap.start;
  }
  return object;
}

}  // namespace

bool IsFilePath(absl::string_view path) { return absl::StartsWith(path, "/") && !absl::StartsWith(path, "//"); }

std::string MappedFile::Identity() const {
  if (!id.build_id.empty()) return absl::StrCat(Printable(path), "@", absl::BytesToHexString(id.build_id));
  return absl::StrCat(Printable(path), "@", id.major, ":", id.minor, ":", id.inode, ":", id.generation,
                      id.stamp == 0 ? "" : absl::StrCat(":", id.stamp));
}

std::optional<MappedFile> MappedFile::FromIdentity(absl::string_view identity) {
  const absl::string_view id = identity.substr(identity.rfind('@') + 1);
  std::vector<std::string> numbers = absl::StrSplit(id, ':');
  if (numbers.size() == 4) numbers.emplace_back("0");  // No stamp.
  MappedFile file{std::string(identity.substr(0, identity.rfind('@')))};
  if (!IsFilePath(file.path)) return std::nullopt;
  if (std::ranges::all_of(id, absl::ascii_isxdigit)) {
    file.id.build_id = absl::HexStringToBytes(id);
  } else if (numbers.size() != 5 || !absl::SimpleAtoi(numbers[0], &file.id.major) ||
             !absl::SimpleAtoi(numbers[1], &file.id.minor) || !absl::SimpleAtoi(numbers[2], &file.id.inode) ||
             !absl::SimpleAtoi(numbers[3], &file.id.generation) || !absl::SimpleAtoi(numbers[4], &file.id.stamp)) {
    return std::nullopt;
  }
  return file;
}

std::string KernelCode::Identity() const {
  return absl::StrCat("kernel:", generation, ":", anchor_address, ":", absl::BytesToHexString(build_id), ":",
                      Printable(anchor));
}

Object Object::Named(absl::string_view name) { return {Printable(name)}; }

Object Object::Of(const perf::Mmap& mmap) {
  if (mmap.kernel) return KernelObject(mmap);
  const absl::string_view full_path = mmap.path.empty() ? kKnownMappings[0].prefix : mmap.path;
  const KnownMapping& known = *std::ranges::find_if(
      kKnownMappings, [&](const KnownMapping& each) { return absl::StartsWith(full_path, each.prefix); });
  const absl::string_view path = absl::StripSuffix(full_path, kDeleted);
  Object object{.name = known.name.empty() ? BaseName(path) : std::string(known.name),
                .memory_kind = known.memory_kind};
  if (mmap.shared) object.shared_inode = mmap.file.inode;
  if (IsFilePath(path) && known.name.empty()) {
    object.file = MappedFile{std::string(path), mmap.file, mmap.task.pid, mmap.start, mmap.start + mmap.size};
    // /proc does not tell the generation, and processes must agree on what they share however each became known.
    if (mmap.shared && !mmap.executable) object.file->id.generation = 0;
  }
  // A 32-bit process has another vDSO than memd's own, which only a build id could tell apart.
  if (path == "[vdso]" && (!mmap.file.build_id.empty() || mmap.start > std::numeric_limits<uint32_t>::max()))
    object.vdso = VdsoCode{mmap.file.build_id};
  if (mmap.executable && known.may_hold_jit && mmap.file.build_id.empty()) {
    object.jit = JitCode{mmap.task.pid};
    object.address = mmap.start - (IsFilePath(path) ? mmap.file_offset : 0);
  }
  return object;
}

Object Object::Of(const perf::KernelSymbol& symbol) {
  return {.name = std::string(symbol.is_bpf ? "[bpf]" : kKernelName),
          .memory_kind = "kernel",
          .symbol = Printable(symbol.name)};
}

Object Object::Of(const perf::Cgroup& cgroup) {
  return {Printable(cgroup.path), Printable(cgroup.pod), Printable(cgroup.container)};
}

// The parts are printable, so none has a line feed.
std::string Object::Identity() const {
  return absl::StrCat(name, "\n", pod, "\n", container, "\n", memory_kind, "\n", symbol, "\n",
                      file ? file->Identity() : "", "\n", vdso ? "vdso:" + absl::BytesToHexString(vdso->build_id) : "",
                      "\n", jit ? jit->pid : 0, "\n", jit ? jit->ancestor : 0, "\n", kernel ? kernel->Identity() : "",
                      "\n", address, "\n", shared_inode);
}

}  // namespace memd
