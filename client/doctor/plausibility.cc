#include "client/doctor/plausibility.h"

#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/doctor/workloads.h"
#include "profile/analysis/mix.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

using enum Finding::Verdict;
using Part = Mix::Part;

constexpr uint64_t kLeastSamples = 30;
constexpr const char* kFix = "try again on a quiet host; if it stays so, report it with this output";

// The loads of a workload that should fall in some parts of the mix, in percent.
struct Expectation {
  const char* workload;
  const char* what;
  std::vector<Part> parts;
  double least;
  double most = 100;
};

struct Seen {
  std::map<std::string, Mix> by_workload;  // Loads, or faults.
  uint64_t samples = 0;
  uint64_t named = 0;
};

Finding Check(const Expectation& expected, Seen& seen, const v1::Source& source) {
  if (source.kind() == "faults")
    return {expected.workload, kSkipped, absl::StrCat("page faults cannot tell how many loads ", expected.what)};
  const Mix& mix = seen.by_workload[expected.workload];
  if (mix.total().samples < kLeastSamples) {
    return {expected.workload, kProblem, absl::StrCat("only ", mix.total().samples, " loads were sampled"), kFix};
  }
  std::optional<double> share;
  for (const Part part : expected.parts) {
    if (const std::optional<double> more = ValueOf(mix.Share(part, source))) share = share.value_or(0) + *more;
  }
  // Without a data source table, the only misses that are known have no place.
  const bool blind_to_peers = expected.parts.front() == Part::kPeer && !source.reports_hitm() && share == 0 &&
                              ValueOf(mix.Share(Part::kElsewhere, source)) > 0;
  if (!share || blind_to_peers)
    return {expected.workload, kSkipped, absl::StrCat("this hardware cannot tell how many loads ", expected.what)};
  const bool plausible = *share >= expected.least && *share <= expected.most + 1e-9;
  return {expected.workload, plausible ? kOk : kProblem,
          absl::StrFormat("%.1f%% of %d loads %s; expected %.0f%% to %.0f%%", *share, mix.total().samples,
                          expected.what, expected.least, expected.most),
          plausible ? "" : kFix};
}

Finding CheckLatency(Seen& seen) {
  const std::optional<double> near = ValueOf(seen.by_workload[workloads::kCacheResident].total().MeanLatency());
  const std::optional<double> far = ValueOf(seen.by_workload[workloads::kDramBound].total().MeanLatency());
  if (!far) return {"latency", kSkipped, "this source gave no latency"};
  constexpr double kFastestDram = 60;
  const bool plausible = *far >= std::max(kFastestDram, 2 * near.value_or(0));
  return {"latency", plausible ? kOk : kProblem,
          absl::StrFormat("%.0f cycles from DRAM, %s from cache; expected 60 or more, and twice that from cache", *far,
                          near ? absl::StrFormat("%.0f", *near) : "unmeasured"),
          plausible ? "" : kFix};
}

Finding CheckFaults(Seen& seen) {
  const uint64_t faults = seen.by_workload[workloads::kPageTouching].total().accesses;
  constexpr uint64_t kOwnFaults = 100;  // Its stack and code.
  const bool plausible = faults >= workloads::kTouchedPages && faults <= workloads::kTouchedPages + kOwnFaults;
  return {workloads::kPageTouching, plausible ? kOk : kProblem,
          absl::StrCat(faults, " faults for ", workloads::kTouchedPages, " pages"), plausible ? "" : kFix};
}

Finding CheckAttribution(const Seen& seen) {
  const bool plausible = seen.samples > 0 && seen.named >= seen.samples * 9 / 10;
  return {"attribution", plausible ? kOk : kProblem,
          absl::StrCat(seen.named, " of the workloads' ", seen.samples, " samples fall in known code"),
          plausible ? "" : kFix};
}

}  // namespace

v1::QueryRequest SelfTestQuery(uint32_t pid) {
  v1::QueryRequest request;
  request.add_keys("comm");
  request.add_keys("dso");
  for (const absl::string_view key : Mix::kKeys) request.add_keys(std::string(key));
  for (const auto& [key, value] : {std::pair("pid", absl::StrCat(pid)), {"op", "load"}, {"op", "fault"}}) {
    v1::Filter& filter = *request.add_filters();
    filter.set_key(key);
    filter.set_value(value);
  }
  return request;
}

std::vector<Finding> JudgePlausibility(const v1::Answer& answer) {
  Seen seen;
  TypedRow typed(answer.summary().keys());
  for (const v1::Row& row : answer.rows()) {
    if (typed.Set(row)) seen.by_workload[row.values(0)].Add(typed);
    seen.samples += row.measures().samples();
    if (row.values(1) != kUnknownText) seen.named += row.measures().samples();
  }
  const Expectation expectations[] = {
      {workloads::kCacheResident, "hit L1", {Part::kL1}, 80},
      {workloads::kCacheResident, "miss the TLB", {Part::kTlbMiss}, 0, 5},
      // A few servers have nearly as much cache as the workload has memory.
      {workloads::kDramBound, "go beyond the caches", {Part::kRam, Part::kRemote, Part::kElsewhere}, 30},
      {workloads::kTlbBound, "miss the TLB", {Part::kTlbMiss}, 30},
      {workloads::kFalselyShared, "come from another core", {Part::kPeer, Part::kRemote}, 1},
  };
  const v1::Source& source = answer.summary().source();
  std::vector<Finding> findings;
  for (const Expectation& expected : expectations) findings.push_back(Check(expected, seen, source));
  findings.push_back(source.kind() == "faults" ? CheckFaults(seen) : CheckLatency(seen));
  findings.push_back(CheckAttribution(seen));
  return findings;
}

}  // namespace memd
