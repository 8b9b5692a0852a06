#include "profile/query/calibration.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"

namespace memd {

void Calibration::Adjust(Measures& row) {
  const Measures rest = total_.Less(exact_);
  const uint64_t estimated_cost = estimated_.CostWithin(estimated_);
  const uint64_t cost = rest.CostWithin(estimated_);
  // A total that is an estimate itself can fall short even of the samples that were kept.
  if (row.dropped_samples == 0 || rest.samples < estimated_.kept_samples() || cost == 0 || estimated_cost == 0) return;
  dropped_before_ += row.dropped_samples;
  const auto due = static_cast<uint64_t>(absl::uint128(rest.samples - estimated_.kept_samples()) * dropped_before_ /
                                         std::max<uint64_t>(estimated_.dropped_samples, 1));
  row.Calibrate(row.kept_samples() + due - std::exchange(dropped_after_, due),
                static_cast<double>(cost) / static_cast<double>(estimated_cost));
}

}  // namespace memd
