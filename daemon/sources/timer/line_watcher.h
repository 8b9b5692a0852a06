// Finds the writers of suspect lines, by moving a few watchpoints over each line's words in short bursts.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "daemon/sources/timer/watch_schedule.h"
#include "daemon/sources/timer/watchpoint.h"

namespace memd {

// Watchpoints belong to single threads, so their cost does not grow with the number of CPUs, and they are open only
// during a visit. Times are by Clock::Uptime().
class LineWatcher {
 public:
  // Takes a write to the word at `watched`, whose period is the number of writes that it stands for.
  using HitSink = std::function<void(const RegisterSample& hit, uint64_t watched)>;

  LineWatcher(Inspector& inspector, EventIo& io, WatchSchedule& schedule, HitSink on_hit);

  // Looks for watchpoints, unless it has found some, or has looked lately.
  void Probe(absl::Duration now);
  // Ends the bursts that are over and starts the next. Returns when it has more to do, if it has visits under way.
  absl::Duration Work(absl::Duration now);
  // Closes all watchpoints.
  void Stop() { active_.clear(); }

  void Describe(absl::Duration now, ResolverState& state) const;

 private:
  struct ActiveVisit {
    Visit visit;
    uint32_t first_word = 0;  // Of those that are being watched.
    std::vector<Watchpoint> watchpoints = {};
    // For these words.
    absl::Duration watched_for = {};
    uint64_t running_ns = 0;
    // For the whole visit.
    bool wrote = false;
    uint64_t interruptions = 0;
  };

  // These return how the visit has ended, if it has.
  std::optional<WatchSchedule::Outcome> Arm(ActiveVisit& active, absl::Duration now);
  std::optional<WatchSchedule::Outcome> EndBurst(ActiveVisit& active);
  void ReportHits(const ActiveVisit& active, std::vector<Burst>& bursts);

  Inspector& inspector_;
  EventIo& io_;
  WatchSchedule& schedule_;
  const HitSink on_hit_;
  WatchpointSupport support_;
  absl::Duration probed_at_ = -absl::InfiniteDuration();
  absl::Duration refused_at_ = -absl::InfiniteDuration();
  std::vector<ActiveVisit> active_;
  absl::Duration burst_length_;
  absl::Duration bursts_end_at_;
  bool has_any_run_ = false;  // Whether any of the threads ran in the last burst.
  int opened_ = 0;            // In this call of Work().
};

}  // namespace memd
