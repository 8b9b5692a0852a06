// The privileged operations that only the timer's resolver may ask for. The process that listens gets none of them.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "decoders/perf/attr.h"

namespace memd {

// Any thread may call it.
class Inspector {
 public:
  static constexpr size_t kMaxCodeBytes = 68 << 10;

  virtual ~Inspector() = default;

  // A hardware watchpoint for one thread, on whichever CPU it runs.
  virtual absl::StatusOr<Fd> OpenWatchpoint(const perf::Attr& attr, uint32_t tid) = 0;

  // /proc/PID/pagemap and /proc/kpageflags.
  virtual absl::StatusOr<Fd> OpenPagemap(uint32_t pid) = 0;
  virtual absl::StatusOr<Fd> OpenPageFlags() = 0;

  // Fills `bytes`, which are at most kMaxCodeBytes. Refuses a range that is not within one executable mapping.
  virtual absl::Status ReadCode(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) = 0;

  // The address of the thread's control block, which on x86 is the base of its fs segment. The thread is not stopped.
  virtual absl::StatusOr<uint64_t> ThreadPointer(uint32_t tid) = 0;
};

// Works with the rights of the calling process.
class DirectInspector final : public Inspector {
 public:
  absl::StatusOr<Fd> OpenWatchpoint(const perf::Attr& attr, uint32_t tid) override;
  absl::StatusOr<Fd> OpenPagemap(uint32_t pid) override;
  absl::StatusOr<Fd> OpenPageFlags() override;
  absl::Status ReadCode(uint32_t pid, uint64_t address, std::span<uint8_t> bytes) override;
  absl::StatusOr<uint64_t> ThreadPointer(uint32_t tid) override;
};

}  // namespace memd
