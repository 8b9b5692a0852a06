// Everything that takes privilege. Each request is answered with a descriptor, which needs none to use.

#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/kernel/fd.h"
#include "decoders/perf/attr.h"

namespace memd {

// Where to look for a file that a process has mapped.
struct BinaryLocation {
  enum class Via : uint8_t {
    kMapping,      // Whatever `pid` has mapped from `start` to `end`, even if it has been deleted.
    kProcessRoot,  // `path` as `pid` sees it.
    kPath,
  };
  Via via = Via::kPath;
  std::string path;
  uint32_t pid = 0;
  uint64_t start = 0;
  uint64_t end = 0;
};

// Any thread may call it.
class Opener {
 public:
  virtual ~Opener() = default;

  // An event for all tasks on `cpu`, in the group of `leader` if that is not null.
  virtual absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) = 0;

  // /proc/PID/maps.
  virtual absl::StatusOr<Fd> OpenMaps(uint32_t pid) = 0;

  // Refuses anything but a regular ELF file.
  virtual absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) = 0;
};

// Opens with the rights of the calling process.
class DirectOpener final : public Opener {
 public:
  absl::StatusOr<Fd> OpenEvent(const perf::Attr& attr, uint32_t cpu, const Fd* leader) override;
  absl::StatusOr<Fd> OpenMaps(uint32_t pid) override;
  absl::StatusOr<Fd> OpenBinary(const BinaryLocation& location) override;
};

}  // namespace memd
