// Histograms of latency.

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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

// A few slow loads can take most of the time, so each range has its share of the accesses and its share of the latency.
void AddOverview(const Histogram& all, Page& page) {
  constexpr size_t kBarWidth = 20;  // Two bars and their numbers fit 80 columns.
  std::map<int, Measures> octaves;  // By the number of bits in a latency.
  Measures total;
  for (const v1::LatencyReport::Bucket& bucket : all.buckets()) {
    Measures measures = EqualSamples(bucket.samples(), bucket.accesses());
    measures.timed_samples = measures.samples;
    measures.timed_accesses = measures.accesses;
    measures.scaled_weight = bucket.accesses() * (bucket.first() + bucket.last()) / 2;
    measures.AssumeEqualSamples();
    octaves[static_cast<int>(std::bit_width(bucket.first()))] += measures;
    total += measures;
  }
  uint64_t most_accesses = 0;
  uint64_t most_cycles = 0;
  for (const auto& [bits, octave] : octaves) {
    most_accesses = std::max(most_accesses, octave.accesses);
    most_cycles = std::max(most_cycles, octave.scaled_weight);
  }
  std::vector<Cells> rows;
  for (int bits = octaves.begin()->first; bits <= octaves.rbegin()->first; ++bits) {
    const Measures& octave = octaves[bits];
    const bool is_open = all.has_saturated_from() && bits == octaves.rbegin()->first;
    rows.push_back({absl::StrCat(Bit(bits) / 2, is_open ? " or more" : absl::StrCat("-", Bit(bits) - 1)),
                    ShareText(octave.AccessShare(total), 1), Bar(Ratio(octave.accesses, most_accesses), kBarWidth),
                    ShareText(octave.CostShare(total), 1), Bar(Ratio(octave.scaled_weight, most_cycles), kBarWidth)});
  }
  page.AddTable({{"cycles", true}, {"of accesses", true}, {"", false, kBarWidth}, {"of latency", true}, {""}},
                std::move(rows));
}

}  // namespace

Page PageOf(const v1::LatencyReport& report) {
  Page page;
  if (!report.rows().empty()) {
    constexpr int kPerOctave = 2;  // Columns of a sparkline, for each doubling of latency.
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
      rows.push_back({each.level() == all.level() ? ShortName(each.group()) : "  " + each.level(),
                      ShareCell(each.share(), each.share_error()), WithCommas(each.samples()),
                      (each.has_saturated_from() ? ">=" : "") + MeanText(Estimate{each.mean(), each.mean_error()}),
                      cycles(each.p50(), each.has_p50()), cycles(each.p90(), each.has_p90()),
                      cycles(each.p99(), each.has_p99()), Sparkline(heights)});
    }
    page.AddTable({{absl::StrJoin(report.summary().keys(), "  ")},
                   {"share", true},
                   {.name = "samples", .is_number = true, .spare = 2},
                   {"mean", true},
                   {"p50", true},
                   {"p90", true},
                   {"p99", true},
                   {.name = "spread", .spare = 1, .cut = Heading::Cut::kNever}},
                  std::move(rows));
    page.Notes(Cells{absl::StrCat(
        "Latencies are in cycles. SPREAD is a histogram from ", all.buckets(0).first(), " to ",
        all.buckets().rbegin()->last(), " cycles, on a log scale.",
        all.has_saturated_from() ? " A value marked >= reached the limit of the hardware's counter." : "")});
  }
  page.Notes(report.notes());
  return page;
}

}  // namespace memd
