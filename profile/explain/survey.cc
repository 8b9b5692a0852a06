#include "profile/explain/survey.h"

#include <algorithm>
#include <cmath>

#include "base/status_macros.h"
#include "base/times.h"
#include "profile/analysis/cpu_time.h"
#include "profile/explain/cpu_share.h"

namespace memd {
namespace {

// With fewer, a cost is a matter of chance.
constexpr uint64_t kLeastSamples = 20;
// In percent of the host's cost. On a host with hundreds of workloads, each of the small ones has some flaw.
constexpr double kLeastHostShare = 0.2;
// The timer: 0.2% of one CPU. On an idle host, a program that barely runs has a large share of nothing.
constexpr double kLeastCpuNsPerSecond = 2e6;
// A PMU: cycles for each access of the workload. IBS times only misses, so a program that nearly always hits the cache
// has all of its latency in the few that do not.
constexpr double kLeastCyclesPerAccess = 0.3;
// A PMU again, if the ledger has the workload's CPU time: in percent of that.
constexpr double kLeastCpuShare = 1;

}  // namespace

absl::StatusOr<Survey> Survey::Take(const v1::QueryRequest& query, Backend& backend, Address address) {
  Survey survey(backend, std::move(address), WithOnlyKeys(query, ""));
  const auto take = [&](const TypedRow& row) { survey.workloads_[row["workload"]].Add(row); };
  ASSIGN_OR_RETURN(survey.summary_, AskRows(backend, Activity::QueryFor(query, /*is_cpu_time=*/false), take));
  if (survey.is_cpu_time()) {
    survey.workloads_.clear();
    ASSIGN_OR_RETURN(const v1::Summary all_time,
                     AskRows(backend, Activity::QueryFor(survey.QueryBy(""), /*is_cpu_time=*/true), take));
    *survey.summary_.mutable_total() = all_time.total();
    if (survey.summary_.has_row_samples()) survey.summary_.set_row_samples(all_time.row_samples());
  }
  survey.total_ = FromProto(survey.summary_.total());
  return survey;
}

double Survey::seconds() const { return std::max(absl::ToDoubleSeconds(FromProto(summary_.covered())), 1.0); }

v1::QueryRequest Survey::QueryBy(absl::string_view keys) const {
  return OverTimeOf(summary_, WithOnlyKeys(asked_, keys));
}

v1::Moment Survey::MomentOf(absl::Time time) const {
  v1::Moment moment;
  if (summary_.has_longest_window() || asked_.since().has_time() || asked_.until().has_time()) {
    *moment.mutable_time() = ToProto(std::max(time, absl::UnixEpoch()));
    return moment;
  }
  // A recording counts back from its last sample. Whole milliseconds read better in a command.
  const absl::Time last = FromProto(summary_.end()) + FromProto(asked_.until().ago());
  *moment.mutable_ago() = ToProto(absl::Floor(std::max(last - time, absl::ZeroDuration()), absl::Milliseconds(1)));
  return moment;
}

Estimate Survey::Rescaled(Estimate share, const v1::Summary& answer) const {
  const Estimate part = FromProto(answer.total()).CostShare(total_);
  return {share.value * part.value / 100, std::hypot(share.margin * part.value, share.value * part.margin) / 100};
}

bool Survey::Matters(const std::string& workload, const Cost& cost, double least_percent) const {
  if (workload == kFoldedText || cost.samples < kLeastSamples || cost.share.value < kLeastHostShare) return false;
  const Measures& own = ActivityOf(workload).all;
  const double part = Ratio(cost.share.value, own.CostShare(total_).value);
  if (100 * part < least_percent) return false;
  if (is_cpu_time()) return part * own.Accesses(seconds()).value >= kLeastCpuNsPerSecond;
  if (const std::optional<double> most = MostOfCpuTime(summary_, workload, cost.share.high());
      most && *most < kLeastCpuShare) {
    return false;
  }
  return own.scaled_weight == 0 || part * own.CyclesPerAccess(own.scaled_weight).value >= kLeastCyclesPerAccess;
}

std::vector<std::string> Survey::WorkloadsWith(absl::FunctionRef<Cost(const Activity&)> part_of,
                                               double least_percent) const {
  std::vector<std::string> found;
  for (const auto& [workload, activity] : workloads_) {
    if (Matters(workload, part_of(activity), least_percent)) found.push_back(workload);
  }
  return found;
}

Finding Survey::NewFinding(absl::string_view kind, const std::string& workload, const Cost& cost) const {
  return memd::NewFinding(kind, workload, cost, summary_, ActivityOf(workload).all);
}

EvidenceCommand Survey::CommandFor(EvidenceCommand command, const std::string& workload) const {
  const bool is_alone = workloads_.size() == 1;
  return command.From(address_).Times(asked_).Filters(is_alone ? asked_
                                                               : NarrowedTo(asked_, "workload", {&workload, 1}));
}

}  // namespace memd
