// What is done with a perf event once it is open. None of it takes privilege. With Opener, it is the seam for a fake
// kernel.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/fd.h"
#include "decoders/perf/attr.h"

namespace memd {

// Memory from mmap().
class Mapped {
 public:
  Mapped(void* memory, size_t size) : memory_(static_cast<uint8_t*>(memory), Unmap{size}) {}

  std::span<uint8_t> bytes() const { return {memory_.get(), memory_.get_deleter().size}; }

 private:
  struct Unmap {
    size_t size;
    void operator()(uint8_t* memory) const;
  };

  std::unique_ptr<uint8_t, Unmap> memory_;
};

// How the message of a failed Map() starts. EPERM from there is about locked memory, not about permission to sample.
inline constexpr absl::string_view kMappingRing = "mapping a ring";

struct EventCounts {
  uint64_t value = 0;
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  uint64_t lost = 0;  // 0 unless the event was opened to report it.
};

// Calls the real kernel, unless a test overrides it. It belongs to one thread, but any thread may call Wake().
class EventIo {
 public:
  EventIo();
  virtual ~EventIo() = default;

  virtual size_t page_bytes() const;
  virtual absl::StatusOr<Mapped> Map(const Fd& event, size_t offset, size_t size);

  virtual absl::Status SetEnabled(const Fd& event, bool enabled);
  virtual absl::Status SetPeriod(const Fd& event, uint64_t period);
  // Enables the event. The kernel disables it again after this many samples, which must not be 0.
  virtual absl::Status EnableFor(const Fd& event, uint32_t samples);
  // `attr` is the one that it was opened with, but for its address and whether it is disabled.
  virtual absl::Status MoveWatchpoint(const Fd& event, perf::Attr attr);
  // Makes `event` write into the ring of `owner`.
  virtual absl::Status SetOutput(const Fd& event, const Fd& owner);
  // For an event whose read_format has both times.
  virtual absl::StatusOr<EventCounts> Read(const Fd& event);

  // Until a ring passes its watermark, Wake() is called, or time is up. Returns the events that have failed for good.
  virtual std::vector<int> Wait(std::span<const int> events, absl::Duration timeout);
  virtual void Wake();

  // Makes the kernel write a COMM record for the calling thread, and returns that thread's id.
  virtual uint32_t CauseComm();

 private:
  Fd wake_;
};

}  // namespace memd
