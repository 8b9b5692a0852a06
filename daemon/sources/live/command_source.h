// One command and all that it starts as a source, with no daemon.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "daemon/naming/finder.h"
#include "daemon/sources/live/cpu_set.h"
#include "daemon/sources/live/discovery_thread.h"
#include "daemon/sources/live/perf_clock.h"
#include "daemon/sources/pmu/choice.h"
#include "daemon/sources/source.h"

namespace memd {

// Its events are inherited by each new thread and process, and a change of period would not reach those, so the period
// is fixed. It needs no privilege where perf_event_paranoid is 2 or less.
class CommandSource final : public Source {
 public:
  struct Options {
    uint32_t pid = 0;  // A child of the caller that waits, and has not called exec yet.
    std::string kind{kAutoSource};
    // For the timer, on each busy thread. A PMU gets the densest period that the daemon would steer to.
    double samples_per_second = 3000;
    uint64_t fixed_period = 0;  // If not 0, in place of either.
  };

  // Starts threads, so fork first. `finder` must outlive the source; it is made to hold the command's binaries.
  static absl::StatusOr<std::unique_ptr<CommandSource>> Open(const Options& options, Finder& finder);

  // Any thread may call it, once the command has ended. The next round has all that is left, and is the last.
  void Finish();

  absl::StatusOr<Round> NextRound() override;
  void TakeFeedback(const Feedback& feedback) override;
  void Wake() override { io_.Wake(); }
  v1::Source Describe() const override;

 private:
  explicit CommandSource(uint32_t pid);

  absl::Status OpenEvents(const Options& options);
  absl::Status SetClock();
  void ReadSideBand(bool is_last, Round& round);

  const Machine machine_;
  const Topology topology_;
  const Clock clock_;
  CommandOpener opener_;
  EventIo io_;
  CpuMeter meter_;
  Workloads workloads_;
  std::unique_ptr<ResolverThread> resolver_;
  std::optional<TimerFeed> timer_;
  std::optional<CpuSet> cpus_;
  std::optional<DiscoveryThread> discovery_;
  uint32_t sampled_cpus_ = 0;  // At the start, as the events end with the command.
  PerfClock perf_clock_;
  SideBandQueue side_band_;
  uint64_t newest_ns_ = 0;
  uint64_t released_ns_ = 0;             // Side band has been handed on up to this time.
  std::atomic<bool> has_ended_ = false;  // Set by Finish(). Wake() orders it.
};

}  // namespace memd
