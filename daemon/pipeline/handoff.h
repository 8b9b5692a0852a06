// Carries deliveries from the pipeline's thread to the one that names them, which a slow disk may hold up.

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "daemon/pipeline/spsc_queue.h"
#include "daemon/pipeline/tally.h"

namespace memd {

// Frees its listed samples, and counts them as skipped.
void DropListed(size_t words_each, Delivery& delivery);

class Handoff {
 public:
  struct Options {
    // A recording can wait for the reader. Rings cannot, so their tables are thinned instead, and in the end dropped.
    bool may_wait = false;
    size_t max_bytes = 0;
    // How many of a tally's tables are never thinned.
    size_t exact_tables = 1;
    size_t listed_words = 1;  // Of each listed sample.
  };

  explicit Handoff(Options options) : options_(options) {}

  // For the pipeline's thread.
  void Send(Delivery delivery);
  void Close() { queue_.Push(nullptr); }

  // For the other thread. Waits, and gives null after Close().
  std::unique_ptr<Delivery> Receive();

 private:
  static constexpr uint32_t kMaxDeliveries = 1024;  // A quarter of an hour.

  void Push(Delivery delivery);

  const Options options_;
  SpscQueue<std::unique_ptr<Delivery>, kMaxDeliveries> queue_;
  std::atomic<size_t> queued_bytes_ = 0;  // A gauge that orders nothing.
  // Of the deliveries that were dropped. They wait for the next one that gets through.
  bool stretch_has_ended_ = false;
  v1::Ledger discarded_;
};

}  // namespace memd
