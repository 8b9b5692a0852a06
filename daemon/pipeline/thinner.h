// Chooses the samples that some tables keep on a busy host, by the rule in profile/table/thinning.h, and steers the
// threshold so that they take about as much work as they may.

#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/pipeline/importance.h"

namespace memd {

// Serves one thread.
class Thinner {
 public:
  // In any unit of work, such as rows, for each second. With 0, it never thins.
  explicit Thinner(double rate);

  bool is_thinning() const { return mean_stride_ > 1; }
  void Choose(const Candidates& among, Candidates& chosen);
  // Samples up to `second` have made so much more work. `boost` multiplies the rate.
  void Note(int64_t second, size_t work, double boost);

 private:
  // A host that is quiet for the most part keeps every sample of a burst: up to six times the rate, until it has used
  // up what a minute allows.
  static constexpr double kBurst = 6, kCreditSeconds = 60;

  const double rate_;
  double credit_;
  double mean_stride_ = 1;  // That of a sample of mean importance.
  uint32_t draw_;

  // Of the present second: the work that it has, may have before the stride grows, and would have with a stride of 1.
  int64_t second_ = 0;
  double work_ = 0;
  double limit_;
  double demand_ = 0;
  size_t kept_for_limits_ = 0;  // Samples that were kept only because of their limits, since the last Note().
};

}  // namespace memd
