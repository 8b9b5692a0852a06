#include "profile/explain/history_slices.h"

#include <algorithm>
#include <utility>

#include "base/status_macros.h"
#include "base/times.h"
#include "profile/analysis/timeline.h"
#include "profile/schema/abilities.h"

namespace memd {

absl::StatusOr<HistorySlices> HistorySlices::Ask(const Survey& survey, uint32_t count) {
  const v1::Summary& asked = survey.summary();
  const absl::Time start = FromProto(asked.start());
  v1::QueryRequest query = Activity::QueryFor(survey.QueryBy(""), survey.is_cpu_time());
  // Without a start, a recording is asked for all that it has.
  if (query.has_since()) {
    const absl::Duration length =
        std::max({FromProto(asked.end()) - start, absl::Minutes(1), 3 * FromProto(asked.longest_window())});
    *query.mutable_since() = survey.MomentOf(start - length);
  }
  std::vector<Activities> activities(count);
  const auto take = [&](size_t slice, const TypedRow& row) { activities[slice][row["workload"]].Add(row); };
  ASSIGN_OR_RETURN(const std::vector<v1::Summary> summaries, AskSlices(survey.backend(), query, count, take));

  HistorySlices history;
  for (size_t i = 0; i < summaries.size(); ++i) {
    const v1::Summary& summary = summaries[i];
    const double seconds = absl::ToDoubleSeconds(FromProto(summary.covered()));
    // A daemon that was restarted with another source has nothing to compare with.
    if (seconds <= 0 || !CheckAlike(summary.source(), asked.source()).ok()) continue;
    history.slices.push_back({FromProto(summary.start()), FromProto(summary.end()), seconds, FromProto(summary.total()),
                              std::move(activities[i])});
    if (history.slices.back().end <= start) history.first_asked = history.slices.size();
  }
  return history;
}

}  // namespace memd
