// Where operators' requests meet the sampling thread, and where that thread says how it is doing.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "daemon/kernel/clock.h"
#include "proto/memd.pb.h"

namespace memd {

struct Health {
  v1::Status::State state = v1::Status::STATE_UNSPECIFIED;
  std::string reason;
  v1::Source source;
  bool is_stalled = false;
  absl::Duration helper_cpu_time = {};  // Of the opener and resolver processes.
};

// Any thread may call it. The sampling thread takes its lock twice a round, and nobody holds that for long.
class Control {
 public:
  struct Settings {
    bool paused = false;
    double boost = 1;
    absl::Duration change_in = absl::InfiniteDuration();  // By themselves, as a pause or boost runs out.
    uint64_t version = 0;
  };

  // `wake` makes the sampling thread look at its settings.
  Control(const Clock& clock, std::function<void()> wake)
      : clock_(clock), wake_(std::move(wake)), reported_(clock.Uptime()) {}

  // These return a version for WaitUntilDone(). A pause lasts while it has time left or any hold is on it.
  uint64_t PauseFor(absl::Duration length);
  uint64_t AddHolds(int count);
  uint64_t Boost(double factor, absl::Duration length);
  bool WaitUntilDone(uint64_t version, absl::Duration timeout) const;

  Health health() const;

  // For the sampling thread.
  Settings settings() const;
  void Report(Health health, uint64_t done_version);

 private:
  uint64_t Announce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Clock& clock_;
  const std::function<void()> wake_;
  mutable Mutex mutex_;
  mutable std::condition_variable done_;
  // Times are by Clock::Uptime().
  absl::Duration pause_end_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  absl::Duration boost_end_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  int holds_ ABSL_GUARDED_BY(mutex_) = 0;
  double boost_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t version_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t done_version_ ABSL_GUARDED_BY(mutex_) = 0;
  Health health_ ABSL_GUARDED_BY(mutex_);
  absl::Duration reported_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace memd
