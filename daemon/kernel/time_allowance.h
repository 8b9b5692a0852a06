// A share of time for one kind of work, which may be saved up for a burst.

#pragma once

#include <algorithm>

#include "absl/time/time.h"

namespace memd {

// Each `now` is a Clock::Uptime(). The allowance starts full, at `most_saved`.
class TimeAllowance {
 public:
  // `share` is of one core.
  TimeAllowance(double share, absl::Duration most_saved) : share_(share), most_saved_(most_saved) {}

  // Work that has begun is finished, and so may leave a debt.
  void Spend(absl::Duration now, absl::Duration cost) { full_at_ = std::max(full_at_, now) + cost / share_; }

  // Negative for a debt.
  absl::Duration Left(absl::Duration now) const { return most_saved_ - (std::max(full_at_, now) - now) * share_; }
  bool IsSpent(absl::Duration now) const { return Left(now) < absl::ZeroDuration(); }
  // Until the debt is paid off.
  absl::Duration TimeToWait(absl::Duration now) const { return std::max(-Left(now) / share_, absl::ZeroDuration()); }

 private:
  double share_;
  absl::Duration most_saved_;
  absl::Duration full_at_ = -absl::InfiniteDuration();
};

}  // namespace memd
