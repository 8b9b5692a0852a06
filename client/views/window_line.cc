#include "client/views/window_line.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "client/render/estimates.h"
#include "client/render/numbers.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

// On a narrow terminal the number of samples goes first, and then the parts by their priority, which is at most 10.
constexpr int kSpareSamples = 12;

// Scripts rely on CSV having the same columns for page faults as for a PMU.
const Partition& PartitionFor(const v1::Source& source, Format format) {
  const bool as_for_pmu = format == Format::kCsv && source.abilities().cost() == Abilities::COST_FAULTS;
  return Partition::Of(as_for_pmu ? v1::Source() : source);
}

}  // namespace

WindowLine::WindowLine(const v1::Source& source, Format format)
    : partition_(PartitionFor(source, format)), for_people_(format == Format::kTable) {
  // The daemon steers its period toward a steady number of samples, so that number says little about the host. A table
  // leads with a rate.
  const std::vector<Heading> counts = {{.name = "samples", .is_number = true, .spare = kSpareSamples}, {"lost", true}};
  if (!for_people_) headings_ = counts;
  AddEstimateHeadings(source);
  if (for_people_) headings_.insert(headings_.end(), counts.begin(), counts.end());
}

void WindowLine::AddEstimateHeadings(const v1::Source& source) {
  if (partition_.cost == Abilities::COST_FAULTS) {
    AddHeading("faults/s", "faults");
    return;
  }
  if (partition_.cost == Abilities::COST_CPU_TIME) {
    AddHeading("cpu time/s", "cpu_ns");
    AddHeading("in accesses", "access_share");
    AddHeading("unknown", "unknown_share");
  } else {
    if (for_people_) AddHeading("accesses/s", "");
    AddHeading("latency", "latency");
  }
  const Abilities& abilities = source.abilities();
  for (size_t part = 0; part < partition_.parts.size(); ++part) {
    const auto is = [&](Mix::Part which) { return abilities.levels() && part == static_cast<size_t>(which); };
    const bool is_unknown = (is(Mix::Part::kTlbMiss) && !abilities.tlb()) ||
                            (is(Mix::Part::kHitm) && abilities.contention() != Abilities::CONTENTION_HITM);
    // The timer's parts divide the time in accesses, which does not include that at unknown instructions.
    if ((for_people_ && is_unknown) || partition_.parts[part].name == kUnknownText) continue;
    parts_.push_back(part);
    AddHeading(partition_.parts[part].heading, partition_.parts[part].name);
    headings_.back().spare = kSpareSamples - 1 - partition_.parts[part].priority;
  }
}

void WindowLine::AddHeading(absl::string_view for_people, absl::string_view for_programs) {
  constexpr size_t kPercentWidth = 5;
  headings_.push_back({std::string(for_people_ ? for_people : for_programs), true, kPercentWidth});
  if (!for_people_) error_headings_.push_back({absl::StrCat(for_programs, "_error"), true});
}

WindowLine::Cells WindowLine::CellsOf(const v1::Answer& window) const {
  const bool is_cpu_time = partition_.cost == Abilities::COST_CPU_TIME;
  Measures all;
  Measures unknown;
  Breakdown accesses;
  TypedRow row(window.summary().keys());
  for (const v1::Row& each : window.rows()) {
    if (!row.Set(each)) continue;
    all += row.measures();
    if (is_cpu_time && row.access().op == Op::kUnknown) {
      unknown += row.measures();
    } else if (!is_cpu_time || IsMemory(row.access().op)) {
      accesses.Add(partition_, row);
    }
  }
  const v1::Ledger& ledger = window.summary().ledger();
  const uint64_t lost = ledger.lost() + ledger.overrun();
  Cells cells;
  if (!for_people_) cells.values = {absl::StrCat(all.samples), absl::StrCat(lost)};
  // A late window covers no time of its own: it adds to one second.
  const double covered = absl::ToDoubleSeconds(FromProto(window.summary().covered()));
  const Estimate rate = all.Accesses(covered > 0 ? covered : 1);
  const auto add = [&](std::optional<Estimate> estimate, const std::string& for_people) {
    cells.values.push_back(for_people_ || !estimate ? for_people : Tenths(estimate->value));
    if (!for_people_) cells.errors.push_back(estimate ? Tenths(estimate->margin) : "");
  };
  if (is_cpu_time) {
    add(all.Accesses(), CpuTimeText(rate));
    for (const Measures& part : {accesses.total(), unknown}) {
      const auto share = all.samples == 0 ? std::nullopt : std::optional(part.AccessShare(all));
      add(share, ShareText(share, /*max_decimals=*/1));
    }
  } else if (partition_.cost == Abilities::COST_FAULTS) {
    add(all.Accesses(), CountText(rate));
  } else {
    if (for_people_) add(rate, CountText(rate));
    add(all.MeanLatency(), MeanText(all.MeanLatency()));
  }
  for (const size_t part : parts_) {
    const std::optional<Estimate> share = accesses.Share(part, window.summary().source());
    add(share, PercentNumber(share));
  }
  if (for_people_) cells.values.insert(cells.values.end(), {WithCommas(all.samples), WithCommas(lost)});
  return cells;
}

}  // namespace memd
