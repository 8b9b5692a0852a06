// The events of every CPU: opens them, notices when they die or CPUs come and go, and opens them again.

#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/kernel/machine.h"
#include "daemon/sources/live/cpu_activity.h"
#include "daemon/sources/live/cpu_clock.h"
#include "daemon/sources/live/listener.h"
#include "daemon/sources/live/ring_sizes.h"
#include "daemon/sources/live/sampler.h"
#include "daemon/sources/live/timer_feed.h"
#include "daemon/sources/pmu/cpu_selection.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

// One CPU's failure never stops the others.
class CpuSet {
 public:
  struct Coverage {
    size_t online = 0;
    size_t wanted = 0;  // Those of them that are selected for sampling.
    size_t sampled = 0;
    size_t starved = 0;     // Their events are open, but never get a counter.
    double busy_cores = 0;  // How busy the wanted CPUs have lately been. It is measured while they give few samples.
    // Why the first CPU that should be sampled is not.
    absl::Status error;
  };
  struct Collection {
    bool is_tick = false;  // Once a second: flush what is buffered, and check on the events.
    bool is_last = false;  // Before a pause, and during one.
    uint64_t next_period = 0;
    uint64_t now_ns = 0;
  };

  struct Options {
    uint64_t period = 0;
    uint64_t ring_budget_bytes = 0;
    TimerFeed* timer = nullptr;  // For the timer's plan, in place of samplers. It must outlive the set.
    // The opener's events follow one command, so they stand still while it sleeps and end when it does.
    bool for_command = false;
    // For page faults: a second event, in the resolver, whose samples have stacks. It must outlive the set.
    TimerFeed* fault_stacks = nullptr;
  };

  // `machine` must outlive it.
  CpuSet(Kernel kernel, const Machine& machine, SamplingPlan plan, Options options);

  // Follows a change in which CPUs are online.
  void Replan(SamplingPlan plan);
  const SamplingPlan& plan() const { return plan_; }
  uint64_t period() const { return period_; }

  // Opens what is missing on the selected ones of the `online` CPUs; without `sample`, their side band alone. Returns
  // whether a CPU has gained side band, and so had been running unheard.
  bool OpenMissing(const std::vector<uint32_t>& online, bool sample);
  // The CPUs whose side band is wanted. Isolated ones have no events at all.
  const std::vector<uint32_t>& HeardCpus() const { return selection_.heard; }
  bool has_unheard_cpus() const { return selection_.heard.size() < online_count_; }

  // Returns the samples of the busiest CPU since ResetSampleCounts().
  uint64_t Collect(const Collection& collection, Round& round, SideBandQueue& side_band);
  void ResetSampleCounts();
  // Returns how many records were lost.
  uint64_t DrainSideBand(absl::FunctionRef<void(perf::SideBand)> take);
  // For a caller that reads the listeners itself. `drain` returns whether the listener had records.
  void ForEachListener(absl::FunctionRef<bool(Listener&)> drain);

  // For when the last round is done. Closes the events that have been collected from for the last time.
  void Release();
  // Until there is something to read.
  void Wait(absl::Duration timeout);

  Coverage coverage() const;
  bool has_samplers() const;
  // Whether the next Release() closes samplers, which chunks refer to.
  bool has_drained_samplers() const;
  bool lacks_watchpoints() const { return timer_ != nullptr && timer_->lacks_watchpoints(); }
  // What the kernel would not grant, and which CPUs are left out.
  std::vector<std::string> Warnings() const;

 private:
  struct Cpu {
    std::unique_ptr<Listener> listener;
    std::vector<std::unique_ptr<Sampler>> samplers;
    std::unique_ptr<CpuClock> clock;  // Only beside samplers.
    bool wants_clock = false;         // It is tried once, as each try may interrupt the CPU.
    bool is_heard = true;
    bool is_wanted = true;
    bool is_tickless = false;
    absl::Status error;
    bool closing_listener = false;
    bool closing_samplers = false;
    bool is_drained = false;  // Its samplers have been stopped and collected from since they began to close.
    uint64_t samples = 0;
    CpuActivity activity;
  };

  absl::Status OpenListener(uint32_t id, Cpu& cpu);
  absl::Status OpenSamplers(uint32_t id, Cpu& cpu);
  void OpenClocks();
  void HoldSchedulerHooks(bool hold);
  void ReviewActivity();
  void CollectCpu(const Collection& collection, uint32_t id, Cpu& cpu, Round& round, SideBandQueue& side_band);
  Sampler::Turn TurnOf(uint32_t id, const Cpu& cpu, size_t sampler) const;
  static void Fail(Cpu& cpu, const absl::Status& status, bool listener_too);
  bool WantsSwitches() const;

  const Kernel kernel_;
  const Machine& machine_;
  TimerFeed* const timer_;
  TimerFeed* const fault_stacks_;
  const bool for_command_;
  const bool trusts_context_;
  SamplingPlan plan_;
  EventPlan side_band_;
  RingSizes sizes_;
  CpuSelection selection_;
  size_t online_count_ = 0;
  std::map<uint32_t, Cpu> cpus_;
  Fd scheduler_hooks_;
  uint64_t ticks_ = 0;
  bool was_paused_ = false;
  uint64_t period_;
  std::vector<std::string> losses_;
  std::optional<bool> has_context_;
};

}  // namespace memd
