// One sampling event on one CPU: turns what is in its rings into chunks.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "daemon/sources/live/load_scale.h"
#include "daemon/sources/loss_count.h"
#include "daemon/sources/pmu/event_ring.h"
#include "daemon/sources/side_band_queue.h"
#include "daemon/sources/source.h"
#include "daemon/sources/trace_marks.h"

namespace memd {

class Sampler {
 public:
  struct Setup {
    EventPlan event;
    uint32_t cpu = 0;
    size_t ring_bytes = 0;
    perf::Processor processor;
    bool is_ibs = false;
    std::optional<spe::Format> trace;  // Without its clock and period.
    // The share of time that it expects to have its counter, until that has been measured.
    double running_share = 1;
    // An event that follows tasks also stands still while they run on other CPUs, so its share cannot be measured.
    bool follows_tasks = false;
  };

  // Starts it.
  static absl::StatusOr<std::unique_ptr<Sampler>> Open(Kernel kernel, const Setup& setup);

  // Stopping makes the hardware give up what it has buffered.
  absl::Status Stop();
  // Does nothing unless it is stopped.
  absl::Status Start(uint64_t period);
  // Asks the kernel what it has dropped, and how long the event has had its counter.
  absl::Status ReadCounts();
  // Whether Start(period) would change the event's period, so that Stop() and Collect() must come first.
  bool ChangesPeriod(uint64_t period) const { return EventPeriod(period) != event_period_; }
  // Whether it has samples whose weight is unknown until ReadCounts() is called.
  bool NeedsCounts() const { return load_scale_ && !load_scale_->is_measured() && has_new_records(); }

  // Events that share a counter make the kernel switch between them at every jiffy, on an idle CPU too. So there one of
  // them keeps the counter, and the others yield it. Each CPU keeps a different one, so the sum is unbiased.
  enum class Turn : uint8_t { kShared, kKept, kYielded };
  // After Stop(). One that yields is not started again until its turn changes.
  void SetTurn(Turn turn);
  Turn turn() const { return turn_; }

  // Adds what is unread to `round`, and returns about how many samples that is. `now_ns` is by the perf clock.
  uint64_t Collect(uint64_t now_ns, Round& round, SideBandQueue& side_band);
  // For when the round is done with it. Restarts a trace that had run out of room.
  absl::Status Release();

  int fd() const { return ring_->fds().event.get(); }
  // Other events have kept it off the PMU for some time.
  bool is_starved() const { return starved_reads_ >= kStarvedAfterReads; }
  // Whether its trace has too few pages for SPE's driver.
  bool has_cramped_trace() const;
  // Whether the trace's records name their thread, once one has been seen.
  std::optional<bool> has_context() const { return has_context_; }

 private:
  static constexpr int kStarvedAfterReads = 5;

  Sampler(Kernel kernel, const Setup& setup, std::unique_ptr<EventRing> ring);

  uint64_t EventPeriod(uint64_t period) const {
    // A new period would not reach the events that a command's threads have inherited.
    return load_scale_ && !follows_tasks_ ? load_scale_->PeriodFor(period) : period;
  }
  bool has_new_records() const;
  // Returns the number of samples.
  uint64_t ReadNotices(Bytes records, Round& round, SideBandQueue& side_band);
  uint64_t CollectTrace(const perf::Ring::Unread& unread, Chunk chunk, Round& round);
  void Inspect(Bytes trace);

  EventIo& io_;
  const uint32_t cpu_;
  const std::unique_ptr<EventRing> ring_;
  perf::EventSet events_;
  uint64_t period_;
  uint64_t event_period_;  // The same, unless the event sees only some of the loads.
  std::optional<LoadScale> load_scale_;
  bool running_ = false;
  uint64_t collected_ns_ = 0;

  const bool follows_tasks_;
  const double expected_share_;
  double running_share_;
  Turn turn_ = Turn::kShared;
  EventCounts counts_;
  int starved_reads_ = 0;
  LossCount losses_;
  bool was_nearly_full_ = false;
  uint64_t invalid_ = 0;

  std::optional<spe::Format> trace_;
  TraceMarks marks_;
  bool stuck_ = false;
  std::optional<bool> has_context_;
  size_t trace_record_bytes_ = 64;
  uint64_t noticed_trace_bytes_ = 0;  // What AUX records have announced since the last Collect().
};

}  // namespace memd
