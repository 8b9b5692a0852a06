// Carries deliveries from the pipeline's thread to the one that names them, which a slow disk may hold up.

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "daemon/pipeline/spsc_queue.h"
#include "daemon/pipeline/tally.h"

namespace memd {

class Handoff {
 public:
  struct Options {
    // A recording can wait for the reader. Rings cannot, so they give up detail instead, and in the end samples.
    bool may_wait = false;
    size_t max_bytes = 0;
    // How many of a tally's tables to keep when detail is given up.
    size_t essential_tables = 1;
  };

  explicit Handoff(Options options) : options_(options) {}

  // For the pipeline's thread.
  void Send(Delivery delivery);
  void Close() { queue_.Push(nullptr); }

  // For the other thread. Waits, and gives null after Close().
  std::unique_ptr<Delivery> Receive();

 private:
  const Options options_;
  SpscQueue<std::unique_ptr<Delivery>, 1024> queue_;
  std::atomic<size_t> queued_bytes_ = 0;  // A gauge that orders nothing.
  v1::Ledger discarded_;                  // Waits for the next delivery that gets through.
};

}  // namespace memd
