// Finds the very files that ran, and their debug files.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "daemon/host/object.h"
#include "daemon/kernel/clock.h"
#include "daemon/kernel/opener.h"

namespace memd {

struct BinaryFiles {
  Fd binary;
  Fd debug;  // May be missing.
  // The binary's, when it was opened.
  uint64_t stamp = 0;
  std::string build_id = {};
};

// Any thread may call it, and may then wait for a disk.
class Finder {
 public:
  struct Options {
    // Whether pids and the kernel are those of this machine, now.
    bool live = false;
    // A directory that mirrors the recorded machine's files. One there needs no identity unless a build id was
    // recorded.
    std::string symfs = {};
    // Whether to look for a debug file even if the binary has all its symbols.
    bool wants_dwarf = false;
  };

  // Both must outlive it.
  Finder(Opener& opener, const Clock& clock, Options options);

  // Null unless a file can be shown to be the one that was mapped. `pid` is another process that may have it mapped,
  // or its root, or else 0.
  std::shared_ptr<const BinaryFiles> Find(const MappedFile& file, uint32_t pid = 0);
  // The file as it is now, by its build id if it has one, and else by its inode and stamp. Nothing if it is not found.
  std::optional<MappedFile> Identify(const MappedFile& file, uint32_t pid = 0);
  // Null unless it is memd's own or, for a recording, in perf's cache.
  std::shared_ptr<const BinaryFiles> FindVdso(const VdsoCode& vdso);
  // Null if there is none that can be trusted.
  std::shared_ptr<const Fd> FindJitMap(uint32_t pid);
  // Lists of symbols in the kernel's format, and images. Best first.
  std::vector<Fd> FindKernel(const KernelCode& kernel);

  // What it finds live it holds open for a few seconds, in which the file may be deleted and its process end. Holding
  // it longer would keep its space taken, and its file system from being unmounted.
  bool Holds(const MappedFile& file);
  void ReleaseOld();
  void ReleaseJitMap(uint32_t pid);

  bool is_live() const { return options_.live; }
  const Clock& clock() const { return clock_; }

 private:
  template <typename Files>
  struct Held {
    std::shared_ptr<const Files> files;
    absl::Duration since;
  };

  std::vector<BinaryLocation> PlacesOf(const MappedFile& file, uint32_t pid) const;
  // Where binaries or debug files are kept under their build ids.
  std::vector<std::string> PathsOfId(const std::string& build_id, bool is_debug) const;
  // Null unless it is held and has not been overwritten since.
  std::shared_ptr<const BinaryFiles> Reuse(const MappedFile& file);
  Fd OpenBinary(const MappedFile& file, uint32_t pid);
  Fd OpenDebugFile(const MappedFile& file, uint32_t pid, const Fd& binary);
  absl::StatusOr<Fd> OpenRecordedJitMap(uint32_t pid) const;

  Opener& opener_;
  const Clock& clock_;
  const Options options_;
  std::vector<std::string> caches_;  // perf's, by build id.

  Mutex mutex_;
  absl::flat_hash_map<std::string, Held<BinaryFiles>> binaries_ ABSL_GUARDED_BY(mutex_);  // By HeldKey().
  absl::flat_hash_map<uint32_t, Held<Fd>> jit_maps_ ABSL_GUARDED_BY(mutex_);              // By pid.
};

}  // namespace memd
