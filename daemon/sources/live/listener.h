// One CPU's side band. It has a ring of its own, so that a flood of samples cannot crowd it out.

#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/sources/loss_count.h"
#include "daemon/sources/pmu/event_ring.h"
#include "decoders/perf/event_set.h"
#include "decoders/perf/side_band.h"

namespace memd {

class Listener {
 public:
  // Starts it.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(Kernel kernel, const EventPlan& plan, uint32_t cpu,
                                                        size_t ring_bytes);

  // Context switches are many, and wanted only for SPE without context packets.
  absl::Status HearSwitches(bool on);

  // Fails if the event has died, as it does without a word when its CPU goes offline, even for a moment.
  absl::Status CheckAlive();

  // Gives `take` the forks, execs, exits, mappings and switches since the last call. Returns how many were lost.
  uint64_t Drain(absl::FunctionRef<void(perf::SideBand)> take);
  // The same, but `intercept` sees each record before it is parsed, and returns true for those that it has dealt with.
  using Interceptor = absl::FunctionRef<bool(const perf::Record&, const perf::EventSet&)>;
  uint64_t Drain(Interceptor intercept, absl::FunctionRef<void(perf::SideBand)> take);

  int fd() const { return ring_->fds().event.get(); }

 private:
  Listener(Kernel kernel, uint32_t cpu, std::unique_ptr<EventRing> ring)
      : kernel_(kernel), cpu_(cpu), ring_(std::move(ring)) {}

  const Kernel kernel_;
  const uint32_t cpu_;
  const std::unique_ptr<EventRing> ring_;
  perf::EventSet events_;
  Fd switches_;
  EventCounts counts_;
  LossCount losses_;
  bool has_drained_ = false;  // Whether there have been records since the last CheckAlive().
};

}  // namespace memd
