// Histograms, instructions and diffs.

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "client/views/pages.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

using Histogram = v1::LatencyReport::Histogram;

// Its accesses in steps of equal ratio, `per_octave` to each doubling.
std::map<int, double> Binned(const Histogram& histogram, int per_octave) {
  std::map<int, double> bins;
  for (const v1::LatencyReport::Bucket& bucket : histogram.buckets()) {
    bins[static_cast<int>(per_octave * std::log2(std::max<double>(static_cast<double>(bucket.first()), 1)))] +=
        static_cast<double>(bucket.accesses());
  }
  return bins;
}

double Tallest(const std::map<int, double>& bins) {
  return std::ranges::max_element(bins, {}, [](const auto& bin) { return bin.second; })->second;
}

// Few slow loads can take most of the time, so it shows both.
void AddOverview(const Histogram& all, Page& page) {
  constexpr size_t kBarWidth = 28;
  std::map<int, std::pair<double, double>> octaves;
  std::pair<double, double> total;
  std::pair<double, double> most;
  for (const v1::LatencyReport::Bucket& bucket : all.buckets()) {
    auto& octave = octaves[static_cast<int>(std::bit_width(bucket.first()))];
    const auto loads = static_cast<double>(bucket.accesses());
    for (auto* sums : {&octave, &total}) {
      sums->first += loads;
      sums->second += loads * static_cast<double>(bucket.first() + bucket.last()) / 2;
    }
    most = {std::max(most.first, octave.first), std::max(most.second, octave.second)};
  }
  std::vector<Cells> rows;
  for (int bits = octaves.begin()->first; bits <= octaves.rbegin()->first; ++bits) {
    const auto [loads, cycles] = octaves[bits];
    const bool is_open = all.has_saturated_from() && bits == octaves.rbegin()->first;
    rows.push_back({absl::StrCat(Bit(bits) / 2, is_open ? " or more" : absl::StrCat("-", Bit(bits) - 1)),
                    PercentText(Percent(loads, total.first)), Bar(Ratio(loads, most.first), kBarWidth),
                    PercentText(Percent(cycles, total.second)), Bar(Ratio(cycles, most.second), kBarWidth)});
  }
  page.AddTable({{"cycles", true}, {"accesses", true}, {"", false, kBarWidth}, {"latency", true}, {""}},
                std::move(rows));
}

std::string Shift(double before, double after, bool is_known) {
  return is_known ? absl::StrCat(Tenths(before), " -> ", Tenths(after)) : "";
}

// As many digits as tell the change.
std::string Signed(double cycles) { return absl::StrFormat("%+.*f", std::abs(cycles) < 1 ? 2 : 1, cycles); }

std::string WithInterval(double value, double margin, bool is_known) {
  return Signed(value) +
         (is_known ? absl::StrCat(" (95%: ", Signed(value - margin), " to ", Signed(value + margin), ")") : "");
}

}  // namespace

Page PageOf(const v1::LatencyReport& report) {
  Page page;
  if (!report.rows().empty()) {
    constexpr int kPerOctave = 2;
    const Histogram& all = report.rows(0);
    AddOverview(all, page);
    const std::map<int, double> range = Binned(all, kPerOctave);
    std::vector<Cells> rows;
    for (const Histogram& each : report.rows()) {
      if (report.summary().row_count() == 1 && each.group() == all.group()) continue;  // The one group is all.
      const auto cycles = [&](double value, bool is_known) {
        return (each.has_saturated_from() && value >= each.saturated_from() ? ">=" : "") + Whole(value, is_known);
      };
      std::map<int, double> bins = Binned(each, kPerOctave);
      const double tallest = Tallest(bins);
      std::vector<double> heights;
      for (int bin = range.begin()->first; bin <= range.rbegin()->first; ++bin)
        heights.push_back(Ratio(bins[bin], tallest));
      rows.push_back({each.level() == all.level() ? each.group() : "  " + each.level(), PercentText(each.share()),
                      WithCommas(each.samples()), (each.has_saturated_from() ? ">=" : "") + Tenths(each.mean()),
                      cycles(each.p50(), each.has_p50()), cycles(each.p90(), each.has_p90()),
                      cycles(each.p99(), each.has_p99()), Sparkline(heights)});
    }
    page.AddTable({{absl::StrJoin(report.summary().keys(), "  ")},
                   {"share", true},
                   {"samples", true},
                   {"mean", true},
                   {"p50", true},
                   {"p90", true},
                   {"p99", true},
                   {absl::StrCat(all.buckets(0).first(), " to ", all.buckets().rbegin()->last())}},
                  std::move(rows));
    if (all.has_saturated_from()) page.Text(">= is \"at least\": the counter stops there.");
  }
  page.Notes(report.notes());
  return page;
}

Page PageOf(const v1::InstructionReport& report) {
  Page page;
  page.Title(absl::StrCat(
      report.symbol(), IsKnown(report.binary()) ? " in " + report.binary().substr(0, report.binary().rfind('@')) : ""));
  std::map<std::string, double> by_line;
  for (const v1::InstructionReport::Instruction& each : report.rows()) by_line[each.srcline()] += each.share();
  std::vector<Cells> rows;
  std::string srcline;
  for (const v1::InstructionReport::Instruction& each : report.rows()) {
    if (std::exchange(srcline, each.srcline()) != each.srcline() && IsKnown(srcline)) {
      const std::string share = by_line[srcline] > 0 ? absl::StrCat("line: ", PercentText(by_line[srcline])) : "";
      rows.push_back(
          {"", "", "", "", absl::StrCat(srcline, each.inlined().empty() ? "" : " in ", each.inlined()), share});
    }
    const bool is_sampled = each.samples() > 0;
    rows.push_back({PercentText(each.share(), is_sampled), is_sampled ? WithCommas(each.samples()) : "",
                    Whole(each.mean_latency(), each.has_mean_latency()),
                    each.address().empty() ? absl::StrCat("+0x", absl::Hex(each.offset())) : each.address(),
                    each.text().empty() ? "" : "  " + each.text(), each.levels()});
    if (!each.hazards().empty()) rows.push_back({"", "", "", "", "", "why: " + each.hazards()});
  }
  // Blank rather than unknown, where there are no samples.
  for (Cells& row : rows) {
    if (row[0].empty()) std::fill_n(row.begin(), 2, " ");
    if (row[0] == " " && std::ranges::any_of(report.rows(), &v1::InstructionReport::Instruction::has_mean_latency))
      row[2] = " ";
  }
  page.AddTable({{"share", true}, {"samples", true}, {"avg", true}, {"address"}, {"instruction"}, {"levels"}},
                std::move(rows));
  page.Notes(report.notes());
  return page;
}

Page PageOf(const v1::DiffReport& report) {
  Page page;
  const v1::DiffReport::Change& total = report.total();
  page.Title(report.verdict());
  const bool is_sure = total.has_low();
  page.AddTable(
      {{"cycles per load"}, {"", true}, {"change"}},
      {{"all loads", Shift(total.before(), total.after(), true),
        WithInterval(total.change(), total.high() - total.change(), is_sure)},
       {"  more loads reach slow levels", " ", WithInterval(total.from_mix(), total.from_mix_margin(), is_sure)},
       {"  the levels got slower", " ", WithInterval(total.from_speed(), total.from_speed_margin(), is_sure)}});
  std::vector<Cells> levels;
  for (const v1::DiffReport::Level& level : report.levels()) {
    levels.push_back(
        {level.level(), Shift(level.share_before(), level.share_after(), true),
         Shift(level.latency_before(), level.latency_after(), level.has_latency_before() && level.has_latency_after()),
         Signed(level.change())});
  }
  page.AddTable({{"level"}, {"% of loads", true}, {"mean cycles", true}, {"change", true}}, std::move(levels));
  std::vector<Cells> rows;
  for (const v1::DiffReport::Change& row : report.rows()) {
    rows.push_back(
        {ShortName(absl::StrJoin(row.values(), "  ")), Signed(row.change()),
         row.has_low() ? Signed(row.high() - row.change()).replace(0, 1, "+-") : "",
         Shift(row.slow_before(), row.slow_after(), row.has_slow_before() && row.has_slow_after()),
         Shift(row.tlb_miss_before(), row.tlb_miss_after(), row.has_tlb_miss_before() && row.has_tlb_miss_after()),
         row.significant() ? "" : (row.has_low() ? "within noise" : "too few samples")});
  }
  page.AddTable({{absl::StrJoin(report.summary().keys(), "  ")},
                 {"change", true},
                 {"95%", true},
                 {"% slow", true},
                 {"% tlb miss", true},
                 {""}},
                std::move(rows));
  page.Notes(report.notes());
  const v1::Summary& before = report.before();
  page.Notes(Cells{absl::StrCat("Before: ", SourceText(before.source()), "; ", RangeText(before.start(), before.end()),
                                "; ", WithCommas(before.total().samples()), " loads"),
                   "After:"});
  return page;
}

}  // namespace memd
