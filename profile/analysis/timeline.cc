#include "profile/analysis/timeline.h"

#include "base/status_macros.h"
#include "base/times.h"
#include "profile/schema/ledger.h"

namespace memd {

absl::StatusOr<std::vector<v1::Summary>> AskSlices(Backend& backend, const v1::QueryRequest& query, uint32_t slices,
                                                   absl::FunctionRef<void(size_t, const TypedRow&)> take) {
  v1::WatchRequest request;
  *request.mutable_query() = query;
  request.set_slices(slices);
  std::vector<v1::Summary> summaries;
  TypedRow named(query.keys());
  absl::Status status = backend.Watch(request, [&](const v1::WatchResponse& response) {
    if (response.answer().has_summary()) summaries.push_back(response.answer().summary());
    if (summaries.size() > slices) return absl::FailedPreconditionError("this daemon cannot slice time; upgrade it");
    for (const v1::Row& row : response.answer().rows()) {
      if (!summaries.empty() && named.Set(row)) take(summaries.size() - 1, named);
    }
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  return summaries;
}

v1::Summary Combined(const std::vector<v1::Summary>& slices) {
  if (slices.empty()) return {};
  v1::Summary sum = slices.back();
  sum.clear_keys();
  sum.clear_row_count();
  for (auto slice = slices.rbegin() + 1; slice != slices.rend(); ++slice) {
    *sum.mutable_ledger() += slice->ledger();
    *sum.mutable_total() = ToProto(FromProto(sum.total()) += FromProto(slice->total()));
    *sum.mutable_folded() = ToProto(FromProto(sum.folded()) += FromProto(slice->folded()));
    if (sum.has_row_samples()) sum.set_row_samples(sum.row_samples() + slice->row_samples());
    if (slice->has_covered()) *sum.mutable_covered() = ToProto(FromProto(sum.covered()) + FromProto(slice->covered()));
    if (slice->has_start()) *sum.mutable_start() = slice->start();
    if (slice->longest_window().seconds() > sum.longest_window().seconds())
      *sum.mutable_longest_window() = slice->longest_window();
  }
  return sum;
}

}  // namespace memd
