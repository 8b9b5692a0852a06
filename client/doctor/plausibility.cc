#include "client/doctor/plausibility.h"

#include <unistd.h>

#include <map>
#include <optional>
#include <set>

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

// The loads of a workload that should fall in some parts of the mix, in percent.
struct Expectation {
  const char* workload;
  const char* what;
  std::vector<Part> parts;
  double least;
  double most = 100;
};

// What the timer found in one workload.
struct Waits {
  Measures all;
  Measures loads_with_address;
  Measures on_known_pages;  // Of those loads, like the next.
  Measures on_small_pages;
  std::set<uint64_t> watched_writers;
};

struct Seen {
  std::map<std::string, Mix> by_workload;  // Loads, or faults.
  std::map<std::string, Waits> waits;
  uint64_t samples = 0;
  uint64_t named = 0;
};

Finding Judge(const char* check, bool is_plausible, std::string detail) {
  if (is_plausible) return {check, kOk, std::move(detail)};
  return {check, kProblem, std::move(detail), "try again on a quiet host; if it stays so, report it with this output"};
}

Finding Check(const Expectation& expected, Seen& seen, const v1::Source& source) {
  if (!source.abilities().levels()) {
    return {expected.workload, kSkipped,
            absl::StrCat(source.abilities().title(), " cannot tell how many loads ", expected.what)};
  }
  const Mix& mix = seen.by_workload[expected.workload];
  if (mix.total().samples < kLeastSamples) {
    return Judge(expected.workload, /*is_plausible=*/false,
                 absl::StrCat("only ", mix.total().samples, " loads were sampled"));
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
  return Judge(expected.workload, plausible,
               absl::StrFormat("%.1f%% of %d loads %s; expected %.0f%% to %.0f%%", *share, mix.total().samples,
                               expected.what, expected.least, expected.most));
}

Finding CheckLatency(Seen& seen) {
  const std::optional<double> near = ValueOf(seen.by_workload[workloads::kCacheResident].total().MeanLatency());
  const std::optional<double> far = ValueOf(seen.by_workload[workloads::kDramBound].total().MeanLatency());
  if (!far) return {"latency", kSkipped, "this source gave no latency"};
  constexpr double kFastestDram = 60;
  const bool plausible = *far >= std::max(kFastestDram, 2 * near.value_or(0));
  return Judge(
      "latency", plausible,
      absl::StrFormat(
          "%.0f cycles from DRAM, %s from cache; expected 60 or more, and at least twice the latency from cache", *far,
          near ? absl::StrFormat("%.0f", *near) : "unmeasured"));
}

Finding CheckFaults(Seen& seen) {
  const uint64_t faults = seen.by_workload[workloads::kPageTouching].total().accesses;
  constexpr uint64_t kOwnFaults = 100;  // Its stack and code.
  const bool plausible = faults >= workloads::kTouchedPages && faults <= workloads::kTouchedPages + kOwnFaults;
  return Judge(workloads::kPageTouching, plausible,
               absl::StrCat(faults, " faults for ", workloads::kTouchedPages, " pages"));
}

Finding CheckShare(const char* workload, const Measures& part, const Measures& whole, absl::string_view what,
                   double least) {
  if (whole.samples < kLeastSamples)
    return Judge(workload, /*is_plausible=*/false, absl::StrCat("only ", whole.samples, " samples were taken"));
  const double share = part.AccessShare(whole).value;
  return Judge(workload, share >= least, absl::StrFormat("%.0f%% of %s; expected %.0f%% or more", share, what, least));
}

Finding CheckPageSizes(const Waits& waits) {
  constexpr double kLeastOnSmallPages = 90;
  if (waits.on_known_pages.samples == 0)
    return {workloads::kTlbBound, kSkipped, "no page's size was known; before Linux 6.7 that takes CAP_SYS_ADMIN"};
  return CheckShare(workloads::kTlbBound, waits.on_small_pages, waits.on_known_pages, "its loads are on small pages",
                    kLeastOnSmallPages);
}

Finding CheckWatchpoints(const Waits& waits, const v1::Source& source) {
  if (source.lacks_watchpoints()) return {workloads::kFalselyShared, kSkipped, "there are no watchpoints to be had"};
  const bool plausible = waits.watched_writers.size() >= 2;
  return Judge(
      workloads::kFalselyShared, plausible,
      absl::StrCat("watchpoints caught ", waits.watched_writers.size(), " of its threads writing; expected 2 or more"));
}

Finding CheckCpuTime(Seen& seen, absl::Duration cpu_time) {
  constexpr double kTolerance = 0.25;  // The kernel may leave out time that a hypervisor took, and the timer cannot.
  absl::Duration sampled;
  for (const char* workload : {workloads::kCacheResident, workloads::kDramBound, workloads::kTlbBound,
                               workloads::kFalselyShared, workloads::kPageTouching})
    sampled += absl::Nanoseconds(seen.waits[workload].all.accesses);
  const bool plausible = absl::AbsDuration(sampled - cpu_time) <= cpu_time * kTolerance;
  return Judge("cpu-time", plausible,
               absl::StrFormat("the samples stand for %.2f s, and the kernel counted %.2f s",
                               absl::ToDoubleSeconds(sampled), absl::ToDoubleSeconds(cpu_time)));
}

void AddWaits(const TypedRow& row, Waits& waits) {
  if (row.access().op == Op::kWatch) {
    waits.watched_writers.insert(row.Number("tid").value_or(0));
    return;
  }
  waits.all += row.measures();
  if (row.access().op != Op::kLoad || !IsKnown(row["dso_daddr"])) return;
  waits.loads_with_address += row.measures();
  const std::optional<uint64_t> page_bytes = row.Number("data_page_size");
  if (page_bytes) waits.on_known_pages += row.measures();
  if (page_bytes == static_cast<uint64_t>(getpagesize())) waits.on_small_pages += row.measures();
}

Finding CheckAttribution(const Seen& seen) {
  constexpr uint64_t kLeastPercent = 90;  // The kernel's code has no name here.
  const bool plausible = seen.samples > 0 && seen.named * 100 >= seen.samples * kLeastPercent;
  return Judge("attribution", plausible,
               absl::StrCat(seen.named, " of the workloads' ", seen.samples, " samples fall in known code"));
}

}  // namespace

v1::QueryRequest SelfTestQuery(uint32_t pid) {
  v1::QueryRequest request;
  for (const char* key : {"comm", "tid", "op", "dso", "dso_daddr", "data_page_size"}) request.add_keys(key);
  for (const absl::string_view key : Mix::kKeys) request.add_keys(std::string(key));
  const auto add_filter = [&](const char* key, const std::string& value) {
    v1::Filter& filter = *request.add_filters();
    filter.set_key(key);
    filter.set_value(value);
  };
  add_filter("pid", absl::StrCat(pid));
  for (const char* op : {"load", "store", "prefetch", "branch", "other", "unknown", "fault", "watch"})
    add_filter("op", op);
  return request;
}

uint64_t SamplesOfThread(const v1::Answer& answer, absl::string_view name) {
  uint64_t samples = 0;
  TypedRow typed(answer.summary().keys());
  for (const v1::Row& row : answer.rows()) {
    if (typed.Set(row) && typed["comm"] == name && typed.access().op != Op::kWatch) samples += typed.measures().samples;
  }
  return samples;
}

std::vector<Finding> JudgePlausibility(const v1::Answer& answer, absl::Duration cpu_time) {
  Seen seen;
  TypedRow typed(answer.summary().keys());
  for (const v1::Row& row : answer.rows()) {
    if (!typed.Set(row)) continue;
    AddWaits(typed, seen.waits[typed["comm"]]);
    if (typed.access().op != Op::kLoad && typed.access().op != Op::kFault) continue;
    seen.by_workload[typed["comm"]].Add(typed);
    seen.samples += typed.measures().samples;
    if (IsKnown(typed["dso"])) seen.named += typed.measures().samples;
  }
  const v1::Source& source = answer.summary().source();
  if (source.abilities().cost() == v1::Abilities::COST_CPU_TIME) {
    constexpr double kLeastOnLoads = 70;  // Its loop has nothing else to wait for, but interrupts take some time.
    const Waits& chase = seen.waits[workloads::kDramBound];
    return {CheckShare(workloads::kDramBound, chase.loads_with_address, chase.all,
                       "its time is on loads with an address", kLeastOnLoads),
            CheckPageSizes(seen.waits[workloads::kTlbBound]),
            CheckWatchpoints(seen.waits[workloads::kFalselyShared], source), CheckCpuTime(seen, cpu_time),
            CheckAttribution(seen)};
  }
  const Expectation expectations[] = {
      {workloads::kCacheResident, "hit L1", {Part::kL1}, 80},
      {workloads::kCacheResident, "miss the TLB", {Part::kTlbMiss}, 0, 5},
      // A few servers have nearly as much cache as the workload has memory.
      {workloads::kDramBound, "go beyond the caches", {Part::kRam, Part::kRemote, Part::kElsewhere}, 30},
      {workloads::kTlbBound, "miss the TLB", {Part::kTlbMiss}, 30},
      {workloads::kFalselyShared, "come from another core", {Part::kPeer, Part::kRemote}, 1},
  };
  std::vector<Finding> findings;
  for (const Expectation& expected : expectations) findings.push_back(Check(expected, seen, source));
  findings.push_back(source.abilities().cost() == v1::Abilities::COST_FAULTS ? CheckFaults(seen) : CheckLatency(seen));
  findings.push_back(CheckAttribution(seen));
  return findings;
}

}  // namespace memd
