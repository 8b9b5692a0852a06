// Passes single samples from the naming thread to those who list them.

#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "profile/table/table.h"

namespace memd {

class SampleTap {
 public:
  struct Batch {
    std::vector<std::shared_ptr<const Table>> tables;
    uint64_t rows = 0;
    uint64_t skipped = 0;
    absl::Time settled = absl::InfinitePast();  // Infinite once no more will come.
  };

  class Reader {
   public:
    explicit Reader(SampleTap& tap);
    Reader(const Reader&) = delete;
    ~Reader();

    // What has come since the last call, waiting up to `timeout` for there to be anything.
    Batch Take(absl::Duration timeout);

   private:
    SampleTap& tap_;
    std::list<Batch>::iterator waiting_;
  };

  // A reader with more than `max_rows` waiting misses what comes next.
  explicit SampleTap(uint64_t max_rows) : max_rows_(max_rows) {}

  uint64_t max_rows() const { return max_rows_; }
  // The pipeline asks, each round.
  bool has_readers() const { return has_readers_.load(std::memory_order_relaxed); }

  // Whether some reader could take more, if it were given that many first.
  bool HasRoomAfter(uint64_t rows);
  void Publish(const Batch& batch);

 private:
  const uint64_t max_rows_;
  std::atomic<bool> has_readers_ = false;  // A flag that orders nothing.
  Mutex mutex_;
  std::condition_variable published_;
  std::list<Batch> waiting_ ABSL_GUARDED_BY(mutex_);  // One for each reader.
  absl::Time settled_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace memd
