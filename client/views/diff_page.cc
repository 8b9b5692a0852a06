// What changed between two sides.

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/cpu_time.h"

namespace memd {
namespace {

using Change = v1::DiffReport::Change;

// A change with no interval rests on too little for any decimals.
constexpr double kUnknownMargin = 1;

double MarginOf(const Change& change) { return change.has_low() ? change.high() - change.change() : kUnknownMargin; }

// One more than the margin's first digit needs, so that the ends of a narrow interval differ.
int DecimalsFor(double margin) {
  constexpr double kFine = 0.3, kCoarse = 3;
  return margin < kFine ? 2 : (margin < kCoarse ? 1 : 0);
}

std::string Signed(double value, double margin) { return absl::StrFormat("%+.*f", DecimalsFor(margin), value); }

std::string Shift(double before, double after, double margin) {
  const int decimals = margin < 1 ? 1 : 0;
  return absl::StrFormat("%.*f -> %.*f", decimals, before, decimals, after);
}

std::string WithInterval(double value, double margin, bool is_known) {
  if (!is_known) return Signed(value, kUnknownMargin);
  return absl::StrCat(Signed(value, margin), " (95%: ", Signed(value - margin, margin), " to ",
                      Signed(value + margin, margin), ")");
}

void AddLevels(const v1::DiffReport& report, Page& page) {
  std::vector<Cells> rows;
  for (const v1::DiffReport::Level& level : report.levels()) {
    const double share_margin = std::max(level.share_before_error(), level.share_after_error());
    const double latency_margin = std::max(level.latency_before_error(), level.latency_after_error());
    const bool has_latency = level.has_latency_before() && level.has_latency_after();
    rows.push_back({level.level(), Shift(level.share_before(), level.share_after(), share_margin),
                    has_latency ? Shift(level.latency_before(), level.latency_after(), latency_margin) : "",
                    Signed(level.change(), MarginOf(report.total()))});
  }
  page.AddTable({{"level"}, {"% of loads", true}, {"mean cycles", true}, {"change", true}}, std::move(rows));
}

void AddRows(const v1::DiffReport& report, Page& page) {
  const bool is_cpu_time = IsCpuTime(report.summary());
  std::vector<Cells> rows;
  for (const Change& row : report.rows()) {
    const double margin = MarginOf(row);
    const std::string slow =
        Shift(row.slow_before(), row.slow_after(), std::max(row.slow_before_error(), row.slow_after_error()));
    const std::string missed = Shift(row.tlb_miss_before(), row.tlb_miss_after(),
                                     std::max(row.tlb_miss_before_error(), row.tlb_miss_after_error()));
    // Without an interval, a row has too few samples to tell its rates.
    const auto shorten = [](std::string* out, const std::string& name) { *out += ShortName(name); };
    rows.push_back({absl::StrJoin(row.values(), "  ", shorten), Signed(row.change(), margin),
                    row.has_low() ? Signed(margin, margin).replace(0, 1, PlusMinus()) : "",
                    is_cpu_time ? Shift(row.before(), row.after(), margin) : "",
                    row.has_low() && row.has_slow_before() && row.has_slow_after() ? slow : "",
                    row.has_low() && row.has_tlb_miss_before() && row.has_tlb_miss_after() ? missed : "",
                    row.significant() ? "" : (row.has_low() ? "within noise" : "too few samples")});
  }
  page.AddTable({{absl::StrJoin(report.summary().keys(), "  ")},
                 {"change", true},
                 {"margin", true},
                 {"% of cpu time", true},
                 {"% slow", true},
                 {.name = "% tlb miss", .is_number = true, .spare = 1},
                 {""}},
                std::move(rows));
}

}  // namespace

Page PageOf(const v1::DiffReport& report) {
  Page page;
  page.Title(report.verdict());
  const Change& total = report.total();
  const bool is_cpu_time = IsCpuTime(report.summary());
  const bool is_sure = total.has_low();
  std::vector<Cells> rows = {{is_cpu_time ? "in loads and stores" : "all loads",
                              Shift(total.before(), total.after(), MarginOf(total) / 2),
                              WithInterval(total.change(), MarginOf(total), is_sure)}};
  if (!is_cpu_time) {
    rows.push_back(
        {"  more loads reach slow levels", " ", WithInterval(total.from_mix(), total.from_mix_margin(), is_sure)});
    rows.push_back(
        {"  the levels got slower", " ", WithInterval(total.from_speed(), total.from_speed_margin(), is_sure)});
  }
  page.AddTable({{is_cpu_time ? "% of cpu time" : "cycles per load"}, {"", true}, {"change"}}, std::move(rows));
  AddLevels(report, page);
  AddRows(report, page);
  page.Notes(report.notes());
  const v1::Summary& before = report.before();
  page.Notes(Cells{absl::StrCat("Before: ", SourceText(before.source()), "; ", RangeText(before.start(), before.end()),
                                "; ", WithCommas(before.total().samples()), is_cpu_time ? " samples" : " loads"),
                   "After:"});
  return page;
}

}  // namespace memd
