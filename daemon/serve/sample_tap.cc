#include "daemon/serve/sample_tap.h"

#include <algorithm>
#include <utility>

namespace memd {

SampleTap::Reader::Reader(SampleTap& tap) : tap_(tap) {
  const MutexLock lock(tap_.mutex_);
  waiting_ = tap_.waiting_.emplace(tap_.waiting_.end());
  tap_.has_readers_.store(true, std::memory_order_relaxed);
}

SampleTap::Reader::~Reader() {
  const MutexLock lock(tap_.mutex_);
  tap_.waiting_.erase(waiting_);
  tap_.has_readers_.store(!tap_.waiting_.empty(), std::memory_order_relaxed);
}

SampleTap::Batch SampleTap::Reader::Take(absl::Duration timeout) {
  MutexLock lock(tap_.mutex_);
  lock.Wait(tap_.published_, timeout, [&]() ABSL_SHARED_LOCKS_REQUIRED(tap_.mutex_) {
    return waiting_->rows > 0 || tap_.settled_ == absl::InfiniteFuture();
  });
  waiting_->settled = tap_.settled_;
  return std::exchange(*waiting_, {});
}

bool SampleTap::HasRoomAfter(uint64_t rows) {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(waiting_, [&](const Batch& waiting) { return waiting.rows + rows <= max_rows_; });
}

void SampleTap::Publish(const Batch& batch) {
  {
    const MutexLock lock(mutex_);
    settled_ = batch.settled;
    for (Batch& waiting : waiting_) {
      const bool has_room = waiting.rows <= max_rows_;
      waiting.skipped += batch.skipped + (has_room ? 0 : batch.rows);
      if (!has_room) continue;
      waiting.rows += batch.rows;
      waiting.tables.insert(waiting.tables.end(), batch.tables.begin(), batch.tables.end());
    }
  }
  published_.notify_all();
}

}  // namespace memd
