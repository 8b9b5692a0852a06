// How much it matters that a sample is kept, on a host too busy to keep all.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/bits.h"
#include "decoders/sample_batch.h"

namespace memd {

// Some samples of a batch, on their way through one Thinner after another.
struct Candidates {
  static constexpr uint32_t kNoLimit = LowBits(31);

  size_t size = 0;
  float mean_importance = 0;                                // Of recent samples, before any thinning.
  std::array<uint16_t, SampleBatch::kCapacity> indexes{};   // They rise.
  std::array<uint32_t, SampleBatch::kCapacity> strides{};   // Each has had one chance in this many of coming so far.
  std::array<float, SampleBatch::kCapacity> importances{};  // Times its stride.
  std::array<uint32_t, SampleBatch::kCapacity> limits{};    // The most that its stride may yet be multiplied by.
};

// A sample's importance is its period times its latency, to which the mean latency is added. That floor keeps the L1
// hits that lie under every mean and rate. Serves one thread.
class Importance {
 public:
  // Makes every sample of `batch` a candidate, without a limit.
  void Weigh(const SampleBatch& batch, Candidates& all);

 private:
  // Sums over some recent samples. Older ones fade.
  float samples_ = 0;
  float periods_ = 0;
  float cycles_ = 0;
  float importance_ = 0;
};

}  // namespace memd
