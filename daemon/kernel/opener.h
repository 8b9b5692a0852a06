// Everything that takes privilege. Each request is answered with a descriptor, which needs none to use.

#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "daemon/kernel/container_names.h"
#include "decoders/perf/attr.h"

namespace memd {

struct User {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// Where to look for a file that a process has mapped, or for its debug file.
struct BinaryLocation {
  enum class Via : uint8_t {
    kMapping,  // Whatever `pid` has mapped from `start` to `end`, even if it has been deleted.
    // A path that a process chose, as `pid` sees it or as we do. No link is followed, and `reader` must have access.
    kProcessRoot,
    kOwnRoot,
    kPath,  // One that we or our user chose.
  };
  Via via = Via::kPath;
  std::string path;
  uint32_t pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  User reader = {};
};

// Any thread may call it.
class Opener {
 public:
  virtual ~Opener() = default;

  // An event for all tasks on `cpu`, in the group of `leader` if that is not null.
  virtual absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) = 0;

  // /proc/PID/maps.
  virtual absl::StatusOr<Fd> OpenMaps(uint32_t pid) = 0;

  // Refuses anything but a regular file that is an ELF program, library, module or debug file.
  virtual absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) = 0;

  // The process's /tmp/perf-PID.map, in its own namespaces. Refuses one that is another user's, or older than it.
  virtual absl::StatusOr<Fd> OpenJitMap(uint32_t pid) = 0;

  // /proc/kallsyms.
  virtual absl::StatusOr<Fd> OpenKernelSymbols() = 0;

  // A file that holds only the names of a pod or container, for ContainerNames::Read().
  virtual absl::StatusOr<Fd> OpenContainerNames(const ContainerIds& ids) { return OpenContainerNamesUnder("", ids); }
};

// Opens with the rights of the calling process.
class DirectOpener : public Opener {
 public:
  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;
  absl::StatusOr<Fd> OpenMaps(uint32_t pid) override;
  absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) override;
  absl::StatusOr<Fd> OpenJitMap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenKernelSymbols() override;
};

// Gives events that follow one process and all that it starts, in place of all tasks. Where the caller may not sample
// the kernel, they sample user mode alone.
class CommandOpener final : public DirectOpener {
 public:
  explicit CommandOpener(uint32_t pid) : pid_(pid) {}

  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;

  bool is_user_only() const { return is_user_only_.load(std::memory_order_relaxed); }

 private:
  const uint32_t pid_;
  std::atomic<bool> is_user_only_ = false;  // Set by whichever thread first finds that out. It orders nothing.
};

inline constexpr int kAnyTask = -1;
inline constexpr uint32_t kAnyCpu = ~uint32_t{0};
// The system call, with the rights of the calling process.
absl::StatusOr<Fd> PerfEventOpen(perf::Attr attr, int tid, uint32_t cpu, const Fd* leader);

// For reading, given a handle opened with O_PATH. Opening a FIFO can block and opening a device can act on it, so this
// refuses all but regular files.
absl::StatusOr<Fd> OpenRegular(const absl::StatusOr<Fd>& handle);

}  // namespace memd
