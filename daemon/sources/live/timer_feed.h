// The timer source as the process that listens sees it: requests to the resolver, and checked samples from it. The
// stacks of page faults come the same way.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/kernel/clock.h"
#include "daemon/sources/source.h"
#include "daemon/sources/timer/resolver_link.h"

namespace memd {

class TimerFeed {
 public:
  struct Options {
    bool is_period_fixed = false;
    bool physical_addresses = false;
    // How long a round waits for the resolver. Samples that take longer come with a later round.
    absl::Duration patience = absl::Milliseconds(250);
    bool stacks = false;
    // It samples page faults for their stacks, beside another event that counts them. Periods are then that event's.
    bool is_for_faults = false;

    static Options ForFaults() { return {.is_period_fixed = true, .stacks = true, .is_for_faults = true}; }
  };

  // `link` and `clock` must outlive it.
  TimerFeed(ResolverLink& link, const Clock& clock, Options options);

  // Starts sampling, if that has stopped. Otherwise the CPUs change with the next Collect().
  void Open(const std::vector<uint32_t>& cpus, uint64_t period_ns, uint64_t ring_bytes);
  // `cores` is the CPU time that watchpoints may take, per second.
  void Watch(std::span<const Feedback::SuspectLine> lines, double cores);
  // Adds the samples so far to `round`, and goes on at this period, or with 0 stops. `now_ns` is by the perf clock.
  void Collect(uint64_t period_ns, uint64_t now_ns, Round& round);

  size_t sampled_cpus() const { return failure_.ok() ? state_.sampled_cpus : 0; }
  // Why a CPU is not sampled.
  absl::Status error() const;
  // Whether the resolver still owes samples from before the last Collect().
  bool is_behind() const { return asked_at_.has_value() && failure_.ok(); }
  bool lacks_watchpoints() const {
    return (state_.lacks & (ResolverState::kNoWatchpoints | ResolverState::kSlotsTaken)) != 0;
  }
  std::vector<std::string> Warnings() const;

 private:
  void Exchange(absl::Duration patience);
  // Returns whether the reply is complete.
  bool AwaitReply(absl::Duration deadline);
  void Receive(const ResolverReply& reply);
  // What to ask the resolver for.
  uint64_t ResolverPeriod(uint64_t period) const;

  ResolverLink& link_;
  const Clock& clock_;
  const Options options_;
  uint64_t fault_period_ = 1;
  ResolverRequest request_;
  std::optional<absl::Duration> asked_at_;  // By Clock::Uptime(), while a reply is owed.
  ResolverState state_;
  absl::Status failure_;
  v1::Ledger ledger_;
  std::vector<ResolvedSample> received_;
  std::vector<ResolvedSample> in_round_;
  std::vector<uint64_t> received_callers_;
  std::vector<uint64_t> callers_in_round_;
};

// Whether the pipeline can take a sample that the resolver has sent.
bool IsWellFormed(const ResolvedSample& sample);

}  // namespace memd
