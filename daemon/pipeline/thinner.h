// Chooses the samples that one table keeps on a busy host, by the rule in profile/table/thinning.h, and steers the
// threshold so that the table gets about as many rows as it may.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Thinner {
 public:
  struct Choice {
    std::span<const uint16_t> indexes;  // They rise.
    std::span<const uint32_t> strides;  // Each sample had one chance in this many.
  };
  // For each sample of a batch, the longest stride that it may have.
  using StrideLimits = std::array<uint32_t, SampleBatch::kCapacity>;

  // With 0, it never thins.
  explicit Thinner(double rows_per_second);

  bool is_thinning() const { return mean_stride_ > 1; }
  // Of the samples from `begin` to `end`. The result is valid until the next call.
  Choice Choose(const SampleBatch& batch, size_t begin, size_t end, const StrideLimits* limits = nullptr);
  // Samples up to `second` have made `rows` more. `boost` multiplies the rate.
  void Note(int64_t second, size_t rows, double boost);

 private:
  // A host that is quiet for the most part keeps every sample of a burst: up to six times the rate, until it has used
  // up what a minute allows.
  static constexpr double kBurst = 6, kCreditSeconds = 60;

  const double rate_;
  double credit_;
  double mean_stride_ = 1;  // That of a sample of mean importance.
  uint32_t draw_;

  // Of recent samples, whose means set the scale of importance.
  struct Sums {
    double samples = 0;
    double periods = 0;
    double cycles = 0;
    double importance = 0;
  };
  Sums recent_;

  // Of the present second: the rows that it has, may have before the stride grows, and would have with a stride of 1.
  int64_t second_ = 0;
  double rows_ = 0;
  double limit_;
  double demand_ = 0;
  size_t rows_beyond_rate_ = 0;  // Kept only because of their limits, since the last Note().

  std::array<uint16_t, SampleBatch::kCapacity> indexes_{};
  std::array<uint32_t, SampleBatch::kCapacity> strides_{};
};

}  // namespace memd
