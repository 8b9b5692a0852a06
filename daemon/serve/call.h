// One client's request, over gRPC or HTTP, within the daemon's limits.

#pragma once

#include <functional>

#include "absl/status/status.h"
#include "daemon/serve/served.h"

namespace memd {

class Call {
 public:
  explicit Call(
      Served& served, std::function<bool()> is_cancelled = [] { return false; },
      absl::Time trusted_until = absl::InfiniteFuture())
      : served_(served), is_cancelled_(std::move(is_cancelled)), trusted_until_(trusted_until) {}

  Served& served() const { return served_; }

  // Fails once the caller has gone or is no longer trusted, the daemon is going, or the work in hand has taken too
  // long.
  absl::Status StillWanted() const {
    if (served_.stopping) return absl::UnavailableError("the daemon is shutting down");
    if (served_.clock.Now() > trusted_until_)
      return absl::UnauthenticatedError("the client's certificate has expired; renew it, and connect again");
    if (served_.clock.Uptime() > deadline_)
      return absl::ResourceExhaustedError("this takes the daemon too long; ask for a shorter time or fewer keys");
    return is_cancelled_() ? absl::CancelledError() : absl::OkStatus();
  }

  absl::Status AwaitHistory() const {
    absl::Status status;
    while (status.ok() && !served_.caught_up.WaitForNotificationWithTimeout(kHandlerPoll)) status = StillWanted();
    return status;
  }

  // `work` must not wait for the client.
  absl::Status Work(Turns& turns, absl::FunctionRef<absl::Status()> work) {
    return turns.Take([this] { return StillWanted(); },
                      [&] {
                        deadline_ = served_.clock.Uptime() + Limits::kLongestWork;
                        absl::Status status = work();
                        deadline_ = absl::InfiniteDuration();
                        return status;
                      });
  }
  // The same for a question about a stretch of history.
  absl::Status Query(absl::FunctionRef<absl::Status()> work) {
    const absl::Status status = AwaitHistory();
    return status.ok() ? Work(served_.limits.queries, work) : status;
  }

 private:
  Served& served_;
  const std::function<bool()> is_cancelled_;
  const absl::Time trusted_until_;
  absl::Duration deadline_ = absl::InfiniteDuration();
};

}  // namespace memd
