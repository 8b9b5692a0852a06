// Where operators' requests meet the sampling thread, and where that thread says how it is doing.

#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "absl/time/time.h"
#include "daemon/kernel/clock.h"
#include "proto/memd.pb.h"

namespace memd {

struct Health {
  v1::Status::State state = v1::Status::STATE_UNSPECIFIED;
  std::string reason;
  v1::Source source;
  bool is_stalled = false;
};

// Any thread may call it. The sampling thread takes its lock twice a round, and nobody holds that for long.
class Control {
 public:
  struct Wishes {
    bool paused = false;
    double boost = 1;
    absl::Duration change_in = absl::InfiniteDuration();  // By themselves, as a pause or boost runs out.
    uint64_t version = 0;
  };

  // `wake` makes the sampling thread look at its wishes.
  Control(const Clock& clock, std::function<void()> wake)
      : clock_(clock), wake_(std::move(wake)), reported_(clock.Uptime()) {}

  // These return a version for WaitUntilDone(). A pause lasts while it has time left or any hold is on it.
  uint64_t PauseFor(absl::Duration length);
  uint64_t AddHolds(int count);
  uint64_t Boost(double factor, absl::Duration length);
  bool WaitUntilDone(uint64_t version, absl::Duration timeout) const;

  Health health() const;

  // For the sampling thread.
  Wishes wishes() const;
  void Report(Health health, uint64_t done_version);

 private:
  uint64_t Change(const std::function<void()>& change);

  const Clock& clock_;
  const std::function<void()> wake_;
  mutable std::mutex mutex_;
  mutable std::condition_variable done_;
  // Times are by Clock::Uptime().
  absl::Duration pause_end_ = -absl::InfiniteDuration();
  absl::Duration boost_end_ = -absl::InfiniteDuration();
  int holds_ = 0;
  double boost_ = 1;
  uint64_t version_ = 0;
  uint64_t done_version_ = 0;
  Health health_;
  absl::Duration reported_;
};

}  // namespace memd
