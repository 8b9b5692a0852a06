// The part of a live source that sees registers and copies of stacks. It owns the timers and the watchpoints, or the
// event that gives page faults their stacks, and hands on only addresses.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daemon/kernel/clock.h"
#include "daemon/sources/code/access_resolver.h"
#include "daemon/sources/timer/code_map.h"
#include "daemon/sources/timer/line_watcher.h"
#include "daemon/sources/timer/page_lookup.h"
#include "daemon/sources/timer/protocol.h"
#include "daemon/sources/timer/timer_set.h"

namespace memd {

// One thread calls it, and never waits in it but for the opener or a disk.
class Resolver {
 public:
  // All of these must outlive it.
  struct Environment {
    Kernel kernel;
    Inspector& inspector;
    const Clock& clock;
  };

  // Loads Capstone and measures where samples land, so it comes before confinement. With `for_command`, the opener's
  // events follow one command, and watchpoints are used more freely.
  Resolver(Environment environment, bool for_command);

  // `send` is called only if the request asks for samples.
  absl::Status Handle(const ResolverRequest& request, absl::FunctionRef<absl::Status(const ResolverReply&)> send);
  // Does what is due, and returns how long it is until there is more.
  absl::Duration Work();

  void NoteUnconfined() { lacks_ |= ResolverState::kUnconfined; }

 private:
  // Without `is_final`, the newest records stay for the next time.
  void ReadTimers(absl::Duration now, bool is_final);
  // Adds to the side band what the backlog has of tasks that were sampled or still run, and leaves it in time order.
  void ReleaseBacklog(uint64_t until_ns, absl::Duration now);
  void Apply(const perf::SideBand& record);
  void ForgetProcess(uint32_t pid);
  void ForgetCode();
  void AddTimerSample(const RegisterSample& taken, bool can_decode, absl::Duration now);
  // Leaves them in `callers_`.
  StackEnd FindCallers(const RegisterSample& taken, bool can_decode);
  absl::Status Reply(absl::Duration now, absl::FunctionRef<absl::Status(const ResolverReply&)> send);
  void AddHit(const RegisterSample& hit, uint64_t watched);
  void Add(const ResolvedSample& sample);
  ResolverState TakeState(absl::Duration now);

  const Clock& clock_;
  TimerSet timers_;
  CodeMap code_;
  std::unique_ptr<AccessResolver> accesses_;  // Null without Capstone.
  PageLookup pages_;
  WatchSchedule schedule_;
  LineWatcher watcher_;

  uint32_t lacks_ = 0;
  bool wants_physical_ = false;
  bool wants_stacks_ = false;
  bool samples_faults_ = false;
  absl::Duration next_poll_ = absl::InfiniteDuration();
  TimerRecords records_;
  std::vector<ResolvedSample> resolved_;
  std::vector<uint64_t> resolved_callers_;
  // Of the sample in hand: its callers, and whether its process has exited since.
  std::vector<uint64_t> callers_;
  bool has_ended_ = false;
};

}  // namespace memd
