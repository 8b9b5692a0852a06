// One hardware watchpoint in one thread, and what its hits say about the rate of writes.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/kernel/inspector.h"
#include "daemon/sources/pmu/event_ring.h"
#include "daemon/sources/timer/register_sample.h"

namespace memd {

// Each hit stops the thread for microseconds, so the kernel disarms the watchpoint after this many.
inline constexpr uint32_t kMaxHits = 8;

// What a watchpoint saw while it was armed.
struct Burst {
  uint64_t running_ns = 0;  // How long the thread ran meanwhile.
  std::vector<RegisterSample> hits;
};

// Writes per nanosecond of the thread's CPU time, had there been no watchpoints. A hit costs `hit_ns`, and `others` are
// the bursts of all the thread's watchpoints at that time, which may include `burst`.
double WriteRate(const Burst& burst, std::span<const Burst> others, uint64_t hit_ns);

class Watchpoint {
 public:
  // Arms it on the word at `address`.
  static absl::StatusOr<Watchpoint> Open(Inspector& inspector, EventIo& io, uint32_t tid, uint64_t address);

  absl::StatusOr<Burst> Disarm();

  // Only for one that has never been hit. Recent kernels cannot restart one that has reached its cap, and older ones
  // would restart it with no cap.
  absl::Status Rearm(uint64_t address);

 private:
  Watchpoint(EventIo& io, std::unique_ptr<EventRing> ring) : io_(&io), ring_(std::move(ring)) {}

  EventIo* io_;
  std::unique_ptr<EventRing> ring_;
  EventCounts counts_;
};

struct WatchpointSupport {
  // Tries watchpoints on the calling thread.
  static WatchpointSupport Probe(Inspector& inspector, EventIo& io);

  uint32_t slots = 0;  // How many to use in a thread: half of those that are free, so that a debugger has the rest.
  uint64_t hit_ns = 0;
};

}  // namespace memd
