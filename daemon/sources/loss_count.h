// The kernel reports drops twice: in LOST records, but only once a ring has room again, and in a counter that can be
// read at any time. This counts each drop once.

#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "decoders/perf/side_band.h"
#include "proto/window.pb.h"

namespace memd {

class LossCount {
 public:
  // Losses other than those to a full ring go straight into `ledger`.
  void Add(const perf::Loss& loss, v1::Ledger& ledger) {
    using enum perf::Loss::Cause;
    if (loss.cause == kFullRing) by_records_ += loss.count;
    if (loss.cause == kTotal) AddFromCounter(loss.count);
    if (loss.cause == kDriver) ledger.set_lost(ledger.lost() + loss.count);
    if (loss.cause == kThrottle) ledger.set_throttles(ledger.throttles() + loss.count);
  }
  void AddFromCounter(uint64_t count) { by_counter_ += count; }

  // The drops to a full ring that have not been taken yet.
  uint64_t Take() {
    const uint64_t known = std::max(by_records_, by_counter_);
    return known - std::exchange(taken_, known);
  }

 private:
  uint64_t by_records_ = 0;
  uint64_t by_counter_ = 0;
  uint64_t taken_ = 0;
};

}  // namespace memd
