// One CPU's timer event.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/sources/loss_count.h"
#include "daemon/sources/pmu/event_ring.h"
#include "daemon/sources/side_band_backlog.h"
#include "daemon/sources/timer/register_sample.h"
#include "decoders/perf/event_set.h"
#include "decoders/perf/side_band.h"
#include "proto/window.pb.h"

namespace memd {

// What timers have written, in no order.
struct TimerRecords {
  std::vector<RegisterSample> samples;  // With their periods.
  // Timers hear of code and not of data, so nothing is skipped for its cost, and the share of a core does not matter.
  SideBandBacklog backlog{/*cores=*/1};
  std::vector<perf::SideBand> side_band;  // What the backlog does not take, or has released.
  v1::Ledger ledger;
};

// The value of `attr.period` that gives a sample in each `period_ns`.
uint64_t PeriodOrFrequency(const perf::Attr& attr, uint64_t period_ns);

// A sample stands for the period around it. A new period restarts the timer, and the half period that then lies before
// the first sample's share is added to that sample. So periods sum to CPU time however often they change.
class CpuTimer {
 public:
  // Starts it, unless it is to start at an exec.
  static absl::StatusOr<std::unique_ptr<CpuTimer>> Open(Kernel kernel, EventPlan event, uint32_t cpu,
                                                        uint64_t period_ns, size_t ring_bytes);

  // Appends what is unread, and returns the CPU time that its samples stand for. Their stacks stay in the ring, since
  // copying them would cost more than unwinding them.
  uint64_t Drain(TimerRecords& records);
  // For when the samples that it gave are gone or detached.
  void Release() { ring_->records().Release(); }

  // Less than was asked for if locked memory was short.
  size_t ring_bytes() const { return ring_->control().data_size; }

  // Call Drain() between two changes.
  absl::Status SetPeriod(uint64_t period_ns);
  // Fails if the event has died, as it does without a word when its CPU goes offline. Interrupts that CPU.
  absl::Status CheckAlive();
  // Asks the kernel what it has dropped, for the next Drain().
  absl::StatusOr<EventCounts> ReadCounts();

 private:
  CpuTimer(EventIo& io, const perf::Attr& attr, std::unique_ptr<EventRing> ring);

  uint64_t PeriodOf(const RegisterSample& sample) const;

  EventIo& io_;
  const perf::Attr attr_;
  const std::unique_ptr<EventRing> ring_;
  perf::EventSet events_;
  uint64_t period_ns_;
  uint64_t previous_period_ns_;
  uint64_t restarted_at_ns_ = 0;  // By the event's own count.
  LossCount losses_;
  uint64_t lost_by_counter_ = 0;
};

}  // namespace memd
