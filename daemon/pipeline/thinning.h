// Totals count every sample, at little cost. Detail costs fifty times as much, so on a busy host only a random part of
// the samples gets it, and stands for the rest.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "daemon/pipeline/key_packer.h"
#include "profile/table/row_table.h"

namespace memd {

// Chooses that part, for one thread.
class Thinner {
 public:
  // In rows of detail a second. With 0, every sample is chosen.
  explicit Thinner(double rate) : rate_(rate), credit_(kCreditSeconds * rate), limit_(kBurst * rate) {}

  // One sample in this many is chosen.
  uint64_t stride() const { return stride_; }
  // Indexes below `count`, valid until the next call.
  std::span<const uint16_t> Choose(size_t count);
  // Samples up to `second` have made `rows` more. `boost` multiplies the rate.
  void Note(int64_t second, size_t rows, double boost);

 private:
  // A host that is quiet for the most part has all its detail, in bursts of up to so many times the rate.
  static constexpr double kBurst = 6, kCreditSeconds = 60;

  const double rate_;
  double credit_;
  uint64_t stride_ = 1;
  size_t gap_ = 0;
  uint64_t random_ = 1;
  std::vector<uint16_t> chosen_;

  // Of the present second: the rows that it has, may have before the stride grows, and would have with a stride of 1.
  int64_t second_ = 0;
  double rows_ = 0;
  double limit_;
  double demand_ = 0;
};

// `totals` has every sample by class and workload, and `detail` some. Scales the estimates of `detail` to the totals of
// each class, and returns the rest: the samples that it lacks, packed like `totals`.
RowTable ScaleToTotals(RowTable& detail, const KeyPacker& detail_packer, const RowTable& totals,
                       const KeyPacker& totals_packer);

}  // namespace memd
