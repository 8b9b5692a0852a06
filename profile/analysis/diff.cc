#include <cmath>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/change.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/timeline.h"
#include "profile/schema/abilities.h"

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
  // By their values, each followed by a line end. No value has one, since values are printable.
  absl::node_hash_map<std::string, Part> parts;
};

// For latency, a slice holds loads and their cycles by level. For CPU time it holds, as if on one level, nanoseconds
// and a hundred times those in loads and stores, so that "cycles per load" is the percentage of time spent in them.
void AddTo(Part& part, size_t slice, const TypedRow& row, bool is_cpu_time) {
  const Measures& measures = row.measures();
  const std::optional<Mix::Part> served = Mix::Served(row.access());
  const size_t level = served ? static_cast<size_t>(*served) : Mix::kPlaceCount;
  const auto accesses = static_cast<double>(measures.accesses);
  // Slices come in order, so the sums are the last ones or go after them, and the map need not be searched.
  SlicedSums& slices = part.slices;
  const bool is_last = !slices.empty() && slices.rbegin()->first == slice;
  LevelSums& sums = is_last ? slices.rbegin()->second : slices.try_emplace(slices.end(), slice)->second;
  sums.loads[level] += accesses;
  sums.cycles[level] += is_cpu_time ? 100 * accesses : static_cast<double>(measures.scaled_weight);
  part.mix.Add(row);
}

// Replaces the whole, and with `keys` the parts too.
absl::Status AskSide(const v1::QueryRequest& asked, const std::vector<std::string>* keys, bool is_cpu_time,
                     Backend& backend, Side& side) {
  v1::QueryRequest query =
      WithKeys(WithOnlyKeys(asked, keys == nullptr ? "" : absl::StrJoin(*keys, ",")), "mem,hops,snoop,tlb");
  is_cpu_time ? KeepToOps(query, {"load", "store"}) : KeepToLoads(query);
  side.whole = {};
  if (keys != nullptr) side.parts.clear();
  std::string values;
  const auto take = [&](size_t slice, const TypedRow& row) {
    if (row.measures().accesses == 0) return;
    AddTo(side.whole, slice, row, is_cpu_time);
    if (keys == nullptr) return;
    values.clear();
    for (const std::string& key : *keys) values.append(row[key]).push_back('\n');
    AddTo(side.parts[values], slice, row, is_cpu_time);
  };
  ASSIGN_OR_RETURN(const std::vector<v1::Summary> slices, AskSlices(backend, query, kSlices, take));
  if (keys == nullptr) return absl::OkStatus();
  side.summary = Combined(slices);
  for (const v1::Summary& slice : slices) {
    const absl::Status alike =
        slice.ledger().decoded() == 0 ? absl::OkStatus() : CheckAlike(slice.source(), side.summary.source());
    if (alike.ok()) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("a side has windows that do not add up (", alike.message(), "); choose a shorter time range"));
  }
  return absl::OkStatus();
}

// The time in loads and stores is a share of all CPU time.
absl::Status AskAllCpuTime(const v1::QueryRequest& asked, Backend& backend, Side& side) {
  SlicedSums& whole = side.whole.slices;
  for (auto& [slice, sums] : whole) sums.loads = {};
  const auto take = [&](size_t slice, const TypedRow& row) {
    whole[slice].loads[Mix::kPlaceCount] += static_cast<double>(row.measures().accesses);
  };
  return AskSlices(backend, ForAllCpuTime(WithOnlyKeys(asked, "")), kSlices, take).status();
}

absl::StatusOr<Side> Collect(const v1::QueryRequest& asked, const std::vector<std::string>& keys, Backend& backend) {
  Side side;
  RETURN_IF_ERROR(AskSide(asked, &keys, /*is_cpu_time=*/false, backend, side));
  const v1::QueryRequest query = OverTimeOf(side.summary, asked);
  const bool is_cpu_time = IsCpuTime(side.summary);
  if (is_cpu_time) RETURN_IF_ERROR(AskSide(query, &keys, is_cpu_time, backend, side));
  // The headline comes from the most exact table, whatever the rows are sorted by.
  if (side.summary.has_longest_window() && side.summary.row_samples() < side.summary.total().samples())
    RETURN_IF_ERROR(AskSide(query, nullptr, is_cpu_time, backend, side));
  if (is_cpu_time) RETURN_IF_ERROR(AskAllCpuTime(query, backend, side));
  return side;
}

// Two ranges that meet inside a window both take it. It is left to the later one, or it would hide a part of the
// change.
absl::Status DropSharedWindow(v1::QueryRequest asked, const std::vector<std::string>& keys, Backend& backend,
                              Side& side, const v1::Summary& later) {
  const v1::Summary& own = side.summary;
  const absl::Duration overlap = FromProto(own.end()) - FromProto(later.start());
  const bool is_same_history =
      own.has_longest_window() && own.history() == later.history() && own.source().host() == later.source().host();
  if (!is_same_history || overlap <= absl::ZeroDuration() || overlap > FromProto(own.longest_window()) ||
      FromProto(own.start()) >= FromProto(later.start()))
    return absl::OkStatus();
  asked = OverTimeOf(own, std::move(asked));
  *asked.mutable_until()->mutable_time() = later.start();
  ASSIGN_OR_RETURN(side, Collect(asked, keys, backend));
  return absl::OkStatus();
}

absl::Status CheckComparable(const Side& before, const Side& after) {
  for (const Side* side : {&before, &after}) {
    const v1::Source& source = side->summary.source();
    if (!source.kind().empty() && source.latency_kind().empty() && !IsCpuTime(side->summary))
      return CannotTell(source.abilities(), "what accesses cost", "SPE, PEBS, IBS, POWER9 and later, or the timer");
    if (SumOf(side->whole.slices).all_loads() == 0) {
      return absl::NotFoundError(absl::StrCat("the ", side == &before ? "first" : "second",
                                              " side has no loads; check its time range and the filters"));
    }
  }
  // Made-up data may stand in for a side that was never recorded.
  v1::Source first = before.summary.source();
  first.set_simulated(after.summary.source().simulated());
  const absl::Status alike = CheckAlike(first, after.summary.source());
  if (alike.ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("the sides do not compare (", alike.message(),
                                                    "); sample both alike, or compare shares with `memctl report`"));
}

Change ChangeOf(const Part& first, const Side& before, const Part& second, const Side& after) {
  const Split split = SplitChange(first.slices, before.whole.slices, second.slices, after.whole.slices);
  Change out;
  out.set_before(split.before);
  out.set_after(split.after);
  out.set_change(split.change.value);
  out.set_from_mix(split.from_mix.value);
  out.set_from_speed(split.from_speed.value);
  if (split.change.margin && first.mix.total().kept_samples() + second.mix.total().kept_samples() >= kLeastSamples) {
    out.set_low(split.change.value - *split.change.margin);
    out.set_high(split.change.value + *split.change.margin);
    out.set_significant(split.change.IsSignificant());
    out.set_from_mix_margin(split.from_mix.margin.value_or(0));
    out.set_from_speed_margin(split.from_speed.margin.value_or(0));
  }
  if (IsCpuTime(after.summary)) {
    out.clear_from_mix();
    out.clear_from_mix_margin();
    out.clear_from_speed();
    out.clear_from_speed_margin();
  }
  if (const std::optional<Estimate> share = first.mix.SlowShare()) {
    out.set_slow_before(share->value);
    out.set_slow_before_error(share->margin);
  }
  if (const std::optional<Estimate> share = second.mix.SlowShare()) {
    out.set_slow_after(share->value);
    out.set_slow_after_error(share->margin);
  }
  if (const std::optional<Estimate> share = first.mix.Share(Mix::Part::kTlbMiss, {})) {
    out.set_tlb_miss_before(share->value);
    out.set_tlb_miss_before_error(share->margin);
  }
  if (const std::optional<Estimate> share = second.mix.Share(Mix::Part::kTlbMiss, {})) {
    out.set_tlb_miss_after(share->value);
    out.set_tlb_miss_after_error(share->margin);
  }
  return out;
}

void WriteLevels(const Mix& before, const Mix& after, v1::DiffReport& report) {
  for (size_t level = 0; level < LevelSums::kLevels; ++level) {
    const Measures first = before.ServedAt(level);
    const Measures second = after.ServedAt(level);
    if (first.accesses + second.accesses == 0) continue;
    v1::DiffReport::Level& out = *report.add_levels();
    out.set_level(std::string(level < Mix::kPlaceCount ? Mix::kNames[level] : kUnknownText));
    out.set_share_before(first.AccessShare(before.total()).value);
    out.set_share_before_error(first.AccessShare(before.total()).margin);
    out.set_share_after(second.AccessShare(after.total()).value);
    out.set_share_after_error(second.AccessShare(after.total()).margin);
    if (const std::optional<Estimate> mean = first.MeanLatency()) {
      out.set_latency_before(mean->value);
      out.set_latency_before_error(mean->margin);
    }
    if (const std::optional<Estimate> mean = second.MeanLatency()) {
      out.set_latency_after(mean->value);
      out.set_latency_after_error(mean->margin);
    }
    out.set_change(after.total().CyclesPerAccess(second.scaled_weight).value -
                   before.total().CyclesPerAccess(first.scaled_weight).value);
  }
}

// In the order of their values, so that ties are broken alike each time.
void WriteRows(Side& before, Side& after, v1::DiffReport& report) {
  for (const auto& [values, part] : after.parts) before.parts[values];
  std::vector<absl::string_view> all;
  for (const auto& [values, part] : before.parts) all.emplace_back(values);
  std::ranges::sort(all);
  for (const absl::string_view values : all) {
    Change& row = *report.add_rows() = ChangeOf(before.parts[values], before, after.parts[values], after);
    for (const absl::string_view value : absl::StrSplit(values, '\n')) row.add_values(value.data(), value.size());
    row.mutable_values()->RemoveLast();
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
      IsCpuTime(report.summary())
          ? absl::StrFormat("Loads and stores take %.0f%% of the CPU time, %s from %.0f%%", total.after(),
                            is_worse ? "up" : "down", total.before())
          : absl::StrFormat("Loads got %.1f%% %s, mostly because %s", std::abs(Percent(total.change(), total.before())),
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
  RETURN_IF_ERROR(DropSharedWindow(request.before(), keys, before, first, second.summary));
  RETURN_IF_ERROR(DropSharedWindow(request.after(), keys, after, second, first.summary));
  RETURN_IF_ERROR(CheckComparable(first, second));

  v1::DiffReport report;
  *report.mutable_before() = first.summary;
  *report.mutable_summary() = second.summary;
  report.mutable_summary()->mutable_keys()->Add(keys.begin(), keys.end());
  *report.mutable_total() = ChangeOf(first.whole, first, second.whole, second);
  if (!IsCpuTime(second.summary)) WriteLevels(first.whole.mix, second.whole.mix, report);
  WriteRows(first, second, report);
  report.set_verdict(VerdictOf(report));
  report.mutable_summary()->set_row_count(report.rows_size());
  KeepTop(*report.mutable_rows(), request.before().limit(), [](const Change& row) {
    return std::pair(std::ranges::count(row.values(), kFoldedText) == 0, std::abs(row.change()));
  });
  if (first.summary.source().processor() != second.summary.source().processor()) {
    report.add_notes("The processors differ, and so may the length of a cycle.");
  }
  if (first.summary.source().simulated() != second.summary.source().simulated())
    report.add_notes("One side is simulated.");
  return report;
}

}  // namespace memd
