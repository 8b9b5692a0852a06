#include "profile/explain/changes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/list_text.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "profile/explain/episode.h"
#include "profile/explain/history_slices.h"
#include "profile/explain/sites.h"
#include "profile/explain/slowdown.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

// In percent of the workload's cost.
constexpr double kLeastAddedPercent = 2;
// A workload grew if it costs this many times as much each second.
constexpr double kLeastGrowth = 2;
// A workload that started or grew is listed if it then has this much of the host's cost, in percent.
constexpr double kLeastNewcomerShare = 5;
// Unless the user asks what changed, each side must last this long, or a program's start-up would count.
constexpr double kLeastSideSeconds = 10;
constexpr size_t kLeastSlicesBefore = 3;
// Each takes two more questions to find its functions.
constexpr size_t kMostRegressions = 5;

// One side of a workload's comparison.
struct Side {
  Backend* backend = nullptr;
  v1::QueryRequest query = {};
  Activity activity = {};
  Measures host = {};
  double seconds = 0;
};

struct Comparison {
  std::string workload;
  Side before;
  Side after;
  // The workload's and the host's cost within the time that was asked about, for the share.
  Activity asked_activity;
  Measures asked_total;
  std::optional<absl::Time> since = {};
  EvidenceCommand command{"diff"};
};

double RateOf(const Measures& measures, const Side& side) {
  return Ratio(measures.CostWithin(side.host), std::max(side.seconds, 1e-3));
}

v1::ExplainReport::Change ChangeOf(const Comparison& comparison, absl::string_view kind, const std::string& what) {
  v1::ExplainReport::Change change;
  change.set_workload(comparison.workload);
  change.set_kind(std::string(kind));
  change.set_what(what);
  if (comparison.since) *change.mutable_time() = ToProto(*comparison.since);
  return change;
}

// Names the functions and the data whose cost rose most. `scale` makes a cost before compare with one after.
absl::Status AddCulprits(const Survey& survey, const Comparison& comparison, double scale, Finding& finding) {
  std::map<std::string, double> functions;
  std::map<std::string, double> data;
  for (const auto& [side, factor] : {std::pair(&comparison.before, -scale), std::pair(&comparison.after, 1.0)}) {
    if (factor == 0) continue;
    v1::QueryRequest query =
        NarrowedTo(WithOnlyKeys(side->query, "symbol,symbol_daddr,dso_daddr"), "workload", {&comparison.workload, 1});
    if (survey.is_cpu_time()) query = KeptToMisses(std::move(query), survey.abilities());
    const auto take = [&, weight = factor](const TypedRow& row) {
      const double cost = weight * static_cast<double>(row.measures().CostWithin(survey.total()));
      functions[row["symbol"]] += cost;
      data[DataName(row["symbol_daddr"], row["dso_daddr"])] += cost;
    };
    RETURN_IF_ERROR(AskRows(*side->backend, query, take).status());
  }
  const auto cost_of = [](const auto& entry) { return entry.second; };
  if (functions.empty()) return absl::OkStatus();
  finding.set_where(std::ranges::max_element(data, {}, cost_of)->first);
  // A function with under a fifth of the largest rise may have risen by chance.
  const double least = std::ranges::max_element(functions, {}, cost_of)->second / 5;
  FunctionCosts risen;
  for (const auto& [symbol, rise] : functions) {
    if (rise > 0 && rise >= least) risen[symbol].accesses = static_cast<uint64_t>(std::min(rise, 1e18));
  }
  AddFunctions(risen, finding);
  return absl::OkStatus();
}

class ChangeWriter {
 public:
  ChangeWriter(const Survey& survey, bool is_asked_for) : survey_(survey), is_asked_for_(is_asked_for) {}

  // Call it for all workloads before AddIfSlower(), which names those that grew as suspects.
  void AddIfGrown(const Comparison& comparison) {
    const Side& before = comparison.before;
    const Side& after = comparison.after;
    const double share = after.activity.all.CostShare(after.host).low();
    const double growth = Ratio(RateOf(after.activity.all, after), RateOf(before.activity.all, before));
    const bool has_started = before.activity.all.samples == 0;
    // If it merely got slower, then AddIfSlower() says so.
    const bool does_more = after.activity.all.Accesses(after.seconds).low() >=
                           kLeastGrowth * before.activity.all.Accesses(before.seconds).value;
    if (share < kLeastNewcomerShare || !does_more) return;
    const std::string what = has_started ? "started" : absl::StrFormat("grew to %.1f times its cost", growth);
    Finding finding = survey_.NewFinding(kind::kRegression, comparison.workload, {});
    found_.changes.push_back(ChangeOf(comparison, has_started ? "started" : "grew",
                                      absl::StrFormat("%s, and takes %.0f%% of all %s", what,
                                                      after.activity.all.CostShare(after.host).value, finding.cost())));
    newcomers_.push_back(comparison.workload);

    const Activity& asked = comparison.asked_activity;
    const Measures slow = survey_.abilities().cost() == v1::Abilities::COST_FAULTS
                              ? asked.all
                              : Measures(asked.misses) += asked.contended;
    Cost cost{slow.CostShare(comparison.asked_total), slow.kept_samples()};
    if (!has_started) cost.share.value *= 1 - 1 / growth;
    // In percent of its own cost, as for a finding of cache misses.
    constexpr double kLeastSlowPercent = 10;
    if (!is_asked_for_ || !survey_.Matters(comparison.workload, cost, kLeastSlowPercent)) return;
    finding = survey_.NewFinding(kind::kRegression, comparison.workload, cost);
    finding.set_what(absl::StrCat("The workload ", what, ", and many of its accesses are slow."));
    finding.set_advice(
        "Check whether it was meant to run here and now. If it slows its neighbours, limit it or move it.");
    EvidenceCommand command("report --sort workload,symbol,dso_daddr");
    finding.set_command(command.From(survey_.address()).Times(after.query).Filters(after.query).text());
    Keep(std::move(finding), comparison, Ratio(after.seconds, before.seconds) * (has_started ? 0 : 1));
  }

  void AddIfSlower(const Comparison& comparison, absl::string_view other_side) {
    const v1::Abilities& abilities = survey_.abilities();
    const std::optional<Slowdown> slowdown =
        Slowdown::Between(comparison.before.activity, comparison.after.activity, abilities);
    if (!slowdown) return;
    const Cost cost = slowdown->AddedCost(SlowedPart(comparison.asked_activity, abilities), comparison.asked_total);
    if (!survey_.Matters(comparison.workload, cost, kLeastAddedPercent)) return;
    const char* const unit = slowdown->is_cpu_time ? "percent of its time in cache misses" : "cycles a load";
    found_.changes.push_back(ChangeOf(
        comparison, "slowed", absl::StrFormat("slowed from %.1f to %.1f %s", slowdown->before, slowdown->after, unit)));
    Finding finding = survey_.NewFinding(kind::kRegression, comparison.workload, cost);
    finding.set_what(slowdown->Text(other_side));
    finding.set_advice(AdviceFor(comparison.workload, *slowdown));
    const v1::QueryRequest narrowed = NarrowedTo(survey_.asked(), "workload", {&comparison.workload, 1});
    finding.set_command(EvidenceCommand(comparison.command).Filters(narrowed).text());
    const auto volume = [&](const Side& side) {
      return (slowdown->is_cpu_time ? side.activity.all : side.activity.loads).accesses;
    };
    Keep(std::move(finding), comparison, Ratio(volume(comparison.after), volume(comparison.before)),
         slowdown->is_slower_memory);
  }

  absl::StatusOr<Changes> Finish() && {
    std::ranges::stable_sort(kept_, std::greater(), [](const Kept& each) { return each.finding.share(); });
    JoinThoseOfSlowerMemory();
    if (kept_.size() > kMostRegressions) kept_.erase(kept_.begin() + kMostRegressions, kept_.end());
    for (Kept& each : kept_) {
      RETURN_IF_ERROR(AddCulprits(survey_, each.comparison, each.scale, each.finding));
      found_.findings.push_back(std::move(each.finding));
    }
    return std::move(found_);
  }

 private:
  struct Kept {
    Finding finding;
    Comparison comparison;
    double scale;
    bool is_slower_memory;
  };

  void Keep(Finding finding, const Comparison& comparison, double scale, bool is_slower_memory = false) {
    if (comparison.since) *finding.mutable_since() = ToProto(*comparison.since);
    SetConfidence(survey_.is_cpu_time() ? Evidence::kInferred : Evidence::kMeasured,
                  "the change is well beyond the noise", finding);
    kept_.push_back({std::move(finding), comparison, scale, is_slower_memory});
  }

  std::string AdviceFor(const std::string& workload, const Slowdown& slowdown) const {
    std::vector<std::string> suspects = newcomers_;
    std::erase(suspects, workload);
    const std::string neighbours =
        suspects.empty() ? ""
                         : absl::StrCat("Suspect ", ListText(suspects),
                                        ", which started or grew, of using up the shared caches or memory bandwidth. ");
    if (slowdown.is_slower_memory)
      return suspects.empty() ? std::string(kSlowMemoryAdvice) : neighbours + "Limit it or move it.";
    return neighbours + (suspects.empty() ? "Look" : "Otherwise look") +
           " at what changed in this code, or in the size of its data.";
  }

  // Slower memory slows every workload on the host, and is one problem.
  void JoinThoseOfSlowerMemory() {
    const auto first = std::ranges::find(kept_, true, &Kept::is_slower_memory);
    if (first == kept_.end()) return;
    std::vector<std::string> others;
    const auto joins = [&](const Kept& each) {
      if (!each.is_slower_memory) return false;
      others.push_back(each.finding.workload());
      AddShare(each.finding, first->finding);
      return true;
    };
    kept_.erase(std::remove_if(first + 1, kept_.end(), joins), kept_.end());
    if (!others.empty()) absl::StrAppend(first->finding.mutable_what(), " It also slows ", ListText(others), ".");
  }

  const Survey& survey_;
  const bool is_asked_for_;
  std::vector<std::string> newcomers_;
  std::vector<Kept> kept_;
  Changes found_;
};

Side SideOf(const Survey& survey, std::span<const HistorySlice> slices, const std::string& workload) {
  Side side{&survey.backend(), WithOnlyKeys(survey.asked(), "")};
  for (const HistorySlice& slice : slices) {
    side.activity += slice.ActivityOf(workload);
    side.host += slice.total;
    side.seconds += slice.seconds;
  }
  if (slices.empty()) return side;
  *side.query.mutable_since() = survey.MomentOf(slices.front().start);
  *side.query.mutable_until() = survey.MomentOf(slices.back().end);
  return side;
}

// Compares the episode in which `value_of` the workload rose with the time before it, if there is one.
std::optional<Comparison> CompareEpisode(const Survey& survey, const HistorySlices& history,
                                         const std::string& workload, bool is_asked_for,
                                         absl::FunctionRef<std::optional<double>(const HistorySlice&)> value_of) {
  const std::span<const HistorySlice> slices = history.slices;
  std::vector<std::optional<double>> points;
  for (const HistorySlice& slice : slices) points.push_back(value_of(slice));
  const std::optional<Episode> episode =
      FindEpisode(points, {history.first_asked, is_asked_for ? 1 : kLeastSlicesBefore});
  if (!episode) return std::nullopt;
  const auto seconds_in = [&](size_t begin, size_t end) {
    double seconds = 0;
    for (size_t i = begin; i < end; ++i) seconds += points[i] ? slices[i].seconds : 0;
    return seconds;
  };
  if (!is_asked_for &&
      std::min(seconds_in(0, episode->begin), seconds_in(episode->begin, episode->end)) < kLeastSideSeconds)
    return std::nullopt;

  const auto side_of = [&](size_t begin, size_t end) {
    return SideOf(survey, slices.subspan(begin, end - begin), workload);
  };
  Comparison comparison{workload,
                        side_of(0, episode->begin),
                        side_of(episode->begin, episode->end),
                        side_of(std::max(episode->begin, history.first_asked), episode->end).activity,
                        side_of(history.first_asked, slices.size()).host,
                        slices[episode->begin].start};
  comparison.command.From(survey.address())
      .Range("--before", comparison.before.query)
      .Range("--after", comparison.after.query);
  return comparison;
}

}  // namespace

absl::StatusOr<Changes> CompareWithTimeBefore(const Survey& survey, bool is_asked_for) {
  ASSIGN_OR_RETURN(const HistorySlices history, HistorySlices::Ask(survey, kChangeSlices));
  const std::vector<std::string> workloads =
      survey.WorkloadsWith([&](const Activity& each) { return survey.CostOf(each.all); }, 0);
  ChangeWriter writer(survey, is_asked_for);
  for (const std::string& workload : workloads) {
    const auto rate_of = [&](const HistorySlice& slice) -> std::optional<double> {
      return slice.ActivityOf(workload).all.Accesses(slice.seconds).value;
    };
    if (const auto comparison = CompareEpisode(survey, history, workload, is_asked_for, rate_of))
      writer.AddIfGrown(*comparison);
  }
  for (const std::string& workload : workloads) {
    const auto intensity_of = [&](const HistorySlice& slice) {
      return ValueOf(IntensityOf(slice.ActivityOf(workload), survey.abilities(), kLeastSamplesInSlice));
    };
    if (const auto comparison = CompareEpisode(survey, history, workload, is_asked_for, intensity_of))
      writer.AddIfSlower(*comparison, "before");
  }
  return std::move(writer).Finish();
}

absl::StatusOr<Changes> CompareWithBaseline(const Survey& survey, const Survey& baseline) {
  if (baseline.total().samples == 0)
    return absl::NotFoundError("--against has no samples; check the time range and the filters");
  if (const absl::Status alike = CheckAlike(baseline.summary().source(), survey.summary().source()); !alike.ok())
    return absl::FailedPreconditionError(
        absl::StrCat("the two sides do not compare (", alike.message(), "); sample both alike"));
  std::vector<Comparison> comparisons;
  for (const auto& [workload, activity] : survey.workloads()) {
    const auto side_of = [&, &name = workload](const Survey& each) {
      return Side{&each.backend(), each.QueryBy(""), each.ActivityOf(name), each.total(), each.seconds()};
    };
    Comparison& added =
        comparisons.emplace_back(Comparison{workload, side_of(baseline), side_of(survey), activity, survey.total()});
    added.command.Sides(baseline.address(), survey.address()).Times(survey.asked());
  }
  ChangeWriter writer(survey, /*is_asked_for=*/true);
  for (const Comparison& each : comparisons) writer.AddIfGrown(each);
  for (const Comparison& each : comparisons) writer.AddIfSlower(each, absl::StrCat("in ", baseline.address().name));
  return std::move(writer).Finish();
}

}  // namespace memd
