// This machine's perf events as a source.

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/kernel/clock.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/sources/live/control.h"
#include "daemon/sources/live/cpu_set.h"
#include "daemon/sources/live/discovery_thread.h"
#include "daemon/sources/live/health_monitor.h"
#include "daemon/sources/live/held_chunks.h"
#include "daemon/sources/live/perf_clock.h"
#include "daemon/sources/live/proc_scan.h"
#include "daemon/sources/live/rate_controller.h"
#include "daemon/sources/pmu/choice.h"
#include "daemon/sources/side_band_backlog.h"
#include "daemon/sources/source.h"

namespace memd {

// A round comes just after each second ends (a tick), and in between whenever a ring is filling up.
class LiveSource final : public Source {
 public:
  struct Options {
    std::string kind{kAutoSource};
    SamplingOptions sampling;
    RateController::Options rate;
    uint64_t ring_budget_bytes = 0;
    // What the timer's watchpoints may take of a core, for each CPU: a few visits a second.
    double watch_cores_per_cpu = 0.0005;
  };
  // All of these must outlive the source.
  struct Environment {
    Kernel kernel;
    const Machine& machine;
    const Clock& clock;
    CpuMeter& meter;
    Finder* finder = nullptr;  // Without one, short-lived processes may go unnamed, and so does the kernel.
    // For the timer. Without one, the resolver is a thread of this process, which must then listen to nobody.
    ResolverLink* resolver = nullptr;
    // What the opener and the resolver have used, if they are processes. It counts toward the budget.
    std::function<absl::Duration()> helper_cpu_time = absl::ZeroDuration;
  };

  // Sampling starts before this returns, and no thread does but a resolver's. A source that was asked for by name must
  // work or be busy; the automatic one starts blind if it has to, and keeps trying.
  static absl::StatusOr<std::unique_ptr<LiveSource>> Open(const Options& options, Environment environment);

  absl::StatusOr<Round> NextRound() override;
  void TakeFeedback(const Feedback& feedback) override;
  void Wake() override { environment_.kernel.io.Wake(); }
  v1::Source Describe() const override;

  // Starts a thread, so it comes after the process has given up its privileges. The environment must have a Finder.
  void StartDiscovery() { discovery_.value().Start(); }
  Control& control() { return control_; }
  bool uses_resolver() const { return timer_ != nullptr || fault_stacks_ != nullptr; }
  // Why the source is no PMU, if a better one was looked for.
  const std::optional<Diagnosis>& why_not_better() const { return why_not_better_; }

 private:
  LiveSource(const Options& options, Environment environment, Choice choice,
             std::unique_ptr<ResolverLink> own_resolver);

  absl::Duration TimeToWait(const Control::Settings& settings) const;
  void FollowCpus();
  void CollectAndSteer(bool is_tick, absl::Time now, Round& round);
  bool AwaitsScan() const;
  // Empties the rings into `held_`. Returns false, with the new samples in `round`, if that cannot go on.
  bool HoldSamples(absl::Time now, Round& round);
  // Returns the time up to which all records are in hand.
  uint64_t DrainSideBand(Round& round);
  void ReleaseSideBand(uint64_t until_ns, bool is_tick, Round& round);
  void Scan(Round& round);
  uint64_t TimeToForget(absl::Time now) const;
  void Report();

  const Options options_;
  const Environment environment_;
  const std::optional<Diagnosis> why_not_better_;
  const std::unique_ptr<ResolverLink> own_resolver_;
  const std::unique_ptr<TimerFeed> timer_;         // Null for any other source.
  const std::unique_ptr<TimerFeed> fault_stacks_;  // Null unless page faults are sampled with stacks.
  Control control_;
  RateController rate_;
  CpuSet cpus_;
  HealthMonitor health_monitor_;
  PerfClock perf_clock_;
  SideBandBacklog backlog_;
  SideBandQueue side_band_;
  std::vector<uint32_t> online_;
  Topology topology_;

  Control::Settings settings_;
  uint64_t done_version_ = 0;
  bool is_holding_ = false;  // Samples wait for /proc to be read.
  HeldChunks held_;
  absl::Time next_tick_ = absl::InfinitePast();
  absl::Time settled_ = absl::InfinitePast();
  uint64_t newest_ns_ = 0;
  uint64_t released_ns_ = 0;

  // Times here are by Clock::Uptime().
  absl::Duration steered_at_;
  absl::Duration spent_;  // By the last feedback.
  absl::Duration spent_when_steered_;
  absl::Duration hold_until_;
  bool wants_scan_ = true;
  bool proc_hides_others_ = false;
  absl::Duration next_scan_ = -absl::InfiniteDuration();
  // The times of the last changes that leave something to remember: one for each process that ends, or for many others.
  std::deque<uint64_t> changes_ns_;
  uint64_t records_ = 0;
  Workloads workloads_;
  ProcScan scan_;
  std::optional<DiscoveryThread> discovery_;
};

}  // namespace memd
