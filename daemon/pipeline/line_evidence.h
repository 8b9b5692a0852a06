// A verdict on a cache line needs its contended loads and its stores, which are few among a busy host's samples. This
// keeps thinning from losing them, within a budget of their own.

#pragma once

#include <array>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "base/bits.h"
#include "daemon/pipeline/importance.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread. It knows lines by their virtual address alone, since it runs before a sample's process is known. A
// sample at the same address in another process only takes a little of the budget.
class LineEvidence {
 public:
  explicit LineEvidence(double samples_per_second) : rate_(samples_per_second) {}

  // Limits the strides of the evidence among `all` the samples of a batch with addresses, of about `second`.
  void Protect(const SampleBatch& batch, int64_t second, Candidates& all);
  // Learns the addresses of watched lines from an attributed batch, as a process that only writes them has them.
  void Learn(const SampleBatch& batch);

 private:
  struct Line {
    uint32_t samples = 0;  // In this second.
    int64_t last_second = 0;
  };

  static constexpr int kFilterBits = 17;  // Thirty times the lines, and still within the L1 cache.

  static uint32_t FilterIndex(uint64_t line) {
    return static_cast<uint32_t>(line) * static_cast<uint32_t>(kHashMultiplier >> 32) >> (32 - kFilterBits);
  }
  void AddToFilter(uint64_t line) { filter_[FilterIndex(line) / 32] |= 1U << FilterIndex(line) % 32; }
  // Null if there is no room for a new one.
  Line* Find(uint64_t line, bool may_add);
  void StartSecond(int64_t second);

  const double rate_;
  absl::flat_hash_map<uint64_t, Line> lines_;
  std::array<uint32_t, Bit(kFilterBits) / 32> filter_{};  // Spares nearly every sample the search of `lines_`.
  int64_t second_ = 0;
  double expected_ = 0;  // The samples that this second's limits should keep.
};

}  // namespace memd
