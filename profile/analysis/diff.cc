#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/change.h"
#include "profile/analysis/timeline.h"

namespace memd {
namespace {

using Change = v1::DiffReport::Change;

// Few and long, so that one slice says little about the next.
constexpr uint32_t kSlices = 20;
// With fewer, the spread between slices is itself a matter of chance.
constexpr uint64_t kLeastSamples = 100;

struct Part {
  SlicedSums slices;
  Mix mix;
};

struct Side {
  v1::Summary summary;
  Part whole;
  std::map<std::vector<std::string>, Part> parts;
};

absl::StatusOr<Side> Collect(v1::QueryRequest query, const std::vector<std::string>& keys, Backend& backend) {
  query = WithKeys(WithOnlyKeys(std::move(query), absl::StrJoin(keys, ",")), "mem,hops,snoop,tlb");
  KeepToLoads(query);
  Side side;
  const auto take = [&](size_t slice, const NamedRow& row) {
    if (row.measures().accesses == 0) return;
    std::vector<std::string> values;
    for (const std::string& key : keys) values.push_back(row[key]);
    const std::optional<Mix::Part> served = row.Served();
    const size_t level = served ? static_cast<size_t>(*served) : Mix::kPlaceCount;
    for (Part* part : {&side.whole, &side.parts[values]}) {
      part->slices[slice].loads[level] += static_cast<double>(row.measures().accesses);
      part->slices[slice].cycles[level] += static_cast<double>(row.measures().scaled_weight);
      part->mix.Add(served, row["snoop"], row["tlb"], row.measures());
    }
  };
  ASSIGN_OR_RETURN(const std::vector<v1::Summary> slices, AskSlices(backend, query, kSlices, take));
  side.summary = Combined(slices);
  for (const v1::Summary& slice : slices) {
    if (slice.total().samples() > 0 && slice.source().latency_kind() != side.summary.source().latency_kind()) {
      return absl::FailedPreconditionError("the kind of latency changes within a side; choose a shorter time range");
    }
  }
  return side;
}

absl::Status CheckComparable(const Side& before, const Side& after) {
  for (const Side* side : {&before, &after}) {
    const v1::Source& source = side->summary.source();
    if (!source.kind().empty() && source.latency_kind().empty())
      return CannotTell(source, "latencies", "SPE, PEBS, IBS or POWER9 and later");
    if (side->whole.slices.empty()) {
      return absl::NotFoundError(absl::StrCat("the ", side == &before ? "first" : "second",
                                              " side has no loads; check its time range and the filters"));
    }
  }
  const v1::Source& a = before.summary.source();
  const v1::Source& b = after.summary.source();
  if (a.latency_kind() != b.latency_kind()) {
    return absl::FailedPreconditionError(absl::StrCat("latencies of different kinds do not compare: '",
                                                      a.latency_kind(), "' and '", b.latency_kind(),
                                                      "'; compare shares with `memctl report --sort mem`"));
  }
  if (a.min_latency_cycles() != b.min_latency_cycles()) {
    return absl::FailedPreconditionError(absl::StrCat("one side has only loads of ", a.min_latency_cycles(),
                                                      " cycles or more and the other of ", b.min_latency_cycles(),
                                                      "; sample both alike"));
  }
  return absl::OkStatus();
}

std::optional<double> SlowShare(const Mix& mix) {
  using enum Mix::Part;
  if (!mix.Share(kL1, {})) return std::nullopt;
  double share = 0;
  for (const Mix::Part part : {kPeer, kRam, kRemote, kElsewhere}) share += mix.Share(part, {}).value_or(0);
  return share;
}

Change ChangeOf(const Part& first, const Side& before, const Part& second, const Side& after) {
  const Split split = SplitChange(first.slices, before.whole.slices, second.slices, after.whole.slices);
  Change out;
  out.set_before(split.before);
  out.set_after(split.after);
  out.set_change(split.change.value);
  out.set_from_mix(split.from_mix.value);
  out.set_from_speed(split.from_speed.value);
  if (split.change.margin && first.mix.total().samples + second.mix.total().samples >= kLeastSamples) {
    out.set_low(split.change.value - *split.change.margin);
    out.set_high(split.change.value + *split.change.margin);
    out.set_significant(split.change.IsSignificant());
    out.set_from_mix_margin(split.from_mix.margin.value_or(0));
    out.set_from_speed_margin(split.from_speed.margin.value_or(0));
  }
  if (const std::optional<double> share = SlowShare(first.mix)) out.set_slow_before(*share);
  if (const std::optional<double> share = SlowShare(second.mix)) out.set_slow_after(*share);
  if (const std::optional<double> share = first.mix.Share(Mix::Part::kTlbMiss, {})) out.set_tlb_miss_before(*share);
  if (const std::optional<double> share = second.mix.Share(Mix::Part::kTlbMiss, {})) out.set_tlb_miss_after(*share);
  return out;
}

void WriteLevels(const LevelSums& before, const LevelSums& after, v1::DiffReport& report) {
  for (size_t level = 0; level < LevelSums::kLevels; ++level) {
    if (before.loads[level] + after.loads[level] == 0) continue;
    v1::DiffReport::Level& out = *report.add_levels();
    out.set_level(std::string(level < Mix::kPlaceCount ? Mix::kNames[level] : kUnknownText));
    out.set_share_before(Percent(before.loads[level], before.all_loads()));
    out.set_share_after(Percent(after.loads[level], after.all_loads()));
    if (before.loads[level] > 0) out.set_latency_before(before.cycles[level] / before.loads[level]);
    if (after.loads[level] > 0) out.set_latency_after(after.cycles[level] / after.loads[level]);
    out.set_change(after.cycles[level] / after.all_loads() - before.cycles[level] / before.all_loads());
  }
}

std::string VerdictOf(const v1::DiffReport& report) {
  const Change& total = report.total();
  if (!total.has_low()) return "Too few windows or samples to tell a change from noise; compare longer times.";
  if (!total.significant()) return "The change is within noise.";
  const bool is_worse = total.change() > 0;
  const char* const mix = is_worse ? "more loads reach slow levels" : "fewer loads reach slow levels";
  const char* const speed = is_worse ? "the levels got slower" : "the levels got faster";
  std::string text =
      absl::StrFormat("Loads got %.1f%% %s, mostly because %s", std::abs(Percent(total.change(), total.before())),
                      is_worse ? "slower" : "faster", total.from_mix() / total.change() >= 0.5 ? mix : speed);
  const auto most =
      std::ranges::max_element(report.rows(), {}, [&](const Change& row) { return row.change() / total.change(); });
  if (most != report.rows().end() && most->significant() && most->change() / total.change() >= 0.5 &&
      IsKnown(most->values(0))) {
    absl::StrAppend(&text, ", above all in ", absl::StrJoin(most->values(), " "));
  }
  return text + ".";
}

}  // namespace

absl::StatusOr<v1::DiffReport> AnalyzeDiff(const v1::DiffRequest& request, Backend& before, Backend& after) {
  const v1::QueryRequest spelled = WithKeys(request.before(), request.before().keys().empty() ? "symbol" : "");
  const std::vector<std::string> keys(spelled.keys().begin(), spelled.keys().end());
  if (std::ranges::count(keys, "event") > 0) return absl::InvalidArgumentError("rows by event overlap; sort by events");
  ASSIGN_OR_RETURN(Side first, Collect(request.before(), keys, before));
  ASSIGN_OR_RETURN(Side second, Collect(request.after(), keys, after));
  RETURN_IF_ERROR(CheckComparable(first, second));

  v1::DiffReport report;
  *report.mutable_before() = first.summary;
  *report.mutable_summary() = second.summary;
  report.mutable_summary()->mutable_keys()->Add(keys.begin(), keys.end());
  *report.mutable_total() = ChangeOf(first.whole, first, second.whole, second);
  WriteLevels(SumOf(first.whole.slices), SumOf(second.whole.slices), report);
  for (const auto& [values, part] : second.parts) first.parts[values];
  for (const auto& [values, part] : first.parts) {
    Change& row = *report.add_rows() = ChangeOf(part, first, second.parts[values], second);
    row.mutable_values()->Add(values.begin(), values.end());
  }
  report.set_verdict(VerdictOf(report));
  report.mutable_summary()->set_row_count(report.rows_size());
  KeepTop(*report.mutable_rows(), request.before().limit(), [](const Change& row) { return std::abs(row.change()); });
  if (first.summary.source().processor() != second.summary.source().processor()) {
    report.add_notes("The processors differ, and so may the length of a cycle.");
  }
  if (first.summary.source().simulated() != second.summary.source().simulated())
    report.add_notes("One side is simulated.");
  return report;
}

}  // namespace memd
