// std::mutex with the annotations that let Clang check ABSL_GUARDED_BY. absl::Mutex has them too, but ThreadSanitizer
// cannot see into Debian's prebuilt Abseil.

#pragma once

#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"

namespace memd {

class ABSL_LOCKABLE Mutex {
 private:
  friend class MutexLock;
  std::mutex mutex_;
};

class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex.mutex_) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {}  // NOLINT(modernize-use-equals-default): the annotation needs a body.

  // Releases the mutex until `changed` is notified and `is_ready()` holds, or for `timeout`. Returns `is_ready()`.
  // Annotate a lambda that reads guarded members with ABSL_SHARED_LOCKS_REQUIRED.
  template <typename Predicate>
  bool Wait(std::condition_variable& changed, absl::Duration timeout, Predicate is_ready) {
    return changed.wait_for(lock_, absl::ToChronoNanoseconds(timeout), is_ready);
  }

  // Releases the mutex while `work` runs, and returns what that does.
  template <typename Work>
  auto Unlocked(Work work) {
    lock_.unlock();
    auto result = work();
    lock_.lock();
    return result;
  }

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace memd
