// The things that samples are attributed to: commands, cgroups, kinds of memory and mapped files.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "decoders/perf/side_band.h"

namespace memd {

// What it takes to find a mapped file again.
struct MappedFile {
  std::string path;
  perf::FileId id = {};
  // Where it was first seen.
  uint32_t pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;

  // Whether the two are the same file on disk, though perhaps not with the same content.
  bool IsSameFile(const MappedFile& other) const {
    return path == other.path && id.inode == other.id.inode && id.build_id == other.id.build_id;
  }
  // Equal for the same file with the same content. Printable, and the value of the key `binary`.
  std::string Identity() const;
  static std::optional<MappedFile> FromIdentity(absl::string_view identity);
};

// A process's own code, which it may list in a perf-PID.map.
struct JitCode {
  uint32_t pid = 0;
  // For memory that came with a fork, the process that mapped it, whose map lists the code from before the fork.
  uint32_t ancestor = 0;
};

// The code that the kernel maps into every process.
struct VdsoCode {
  std::string build_id;  // Empty for the running kernel's.
};

struct KernelCode {
  std::string build_id;
  // A symbol and its address, from which the others' follow. Empty for the running kernel.
  std::string anchor;
  uint64_t anchor_address = 0;
  uint64_t generation = 0;  // Rises when the running kernel's modules change.

  std::string Identity() const;
};

struct Object {
  static constexpr absl::string_view kKernelName = "[kernel]";

  static Object Named(absl::string_view name);
  static Object Of(const perf::Mmap& mmap);
  static Object Of(const perf::KernelSymbol& symbol);
  static Object Of(const perf::Cgroup& cgroup);

  // Equal for objects that are the same thing.
  std::string Identity() const;

  // All text is printable, and empty if it is not known.
  std::string name;
  std::string pod = {};
  std::string container = {};
  absl::string_view memory_kind = {};
  uint64_t shared_inode = 0;  // Tells shared memory apart that has no name.

  // Where the names of its offsets come from.
  std::string symbol = {};  // For all of them.
  std::optional<MappedFile> file = {};
  std::optional<VdsoCode> vdso = {};
  std::optional<JitCode> jit = {};
  std::optional<KernelCode> kernel = {};
  uint64_t address = 0;  // Of offset 0, for the last two.
};

// A binary's .bss has no bytes in the file, so its offsets go on from the end of the data before it. Where a further
// segment has those offsets too, as in the medium code model, a mapping's offsets count from the address of the
// binary's first page instead, and have this bit set.
inline constexpr uint64_t kOffsetInMemory = uint64_t{1} << 39;

// Whether a mapping's path is a file's, so that its offset means something.
bool IsFilePath(absl::string_view path);

}  // namespace memd
