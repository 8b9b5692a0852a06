#include "daemon/serve/limits.h"

#include <utility>

namespace memd {

absl::Status Turns::Take(absl::FunctionRef<absl::Status()> still_wanted, absl::FunctionRef<absl::Status()> work) {
  MutexLock lock(mutex_);
  const auto own = queue_.emplace(queue_.end());
  const auto has_turn = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    auto each = queue_.begin();
    for (size_t place = 1; place < count_ && each != own; ++place) ++each;
    return each == own;
  };
  absl::Status status;
  while (status.ok() && !lock.Wait(*own, kHandlerPoll, has_turn)) status = still_wanted();
  if (status.ok()) status = lock.Unlocked(work);
  queue_.erase(own);
  if (queue_.size() >= count_) std::next(queue_.begin(), static_cast<ptrdiff_t>(count_) - 1)->notify_one();
  return status;
}

absl::Status Outbox::Hold(size_t bytes, absl::FunctionRef<void()> cancel, absl::FunctionRef<absl::Status()> send) {
  MutexLock lock(mutex_);
  bytes_ += bytes;
  for (auto oldest = held_.begin(); bytes_ > max_bytes_ && oldest != held_.end(); ++oldest) {
    if (oldest->bytes > 0) oldest->cancel();
    bytes_ -= std::exchange(oldest->bytes, 0);
  }
  const auto own = held_.insert(held_.end(), {bytes, cancel});
  absl::Status status = lock.Unlocked(send);
  bytes_ -= own->bytes;
  held_.erase(own);
  return status;
}

}  // namespace memd
