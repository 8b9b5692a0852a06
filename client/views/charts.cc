#include "client/views/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/times.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

struct Box {
  double x, y, width, height;
};

std::string Rect(Box box, size_t color, absl::string_view tip) {
  return absl::StrFormat(R"(<rect class="p%d" x="%.1f" y="%.1f" width="%.1f" height="%.1f"><title>%s</title></rect>)",
                         color, box.x, box.y, box.width, box.height, EscapeHtml(tip));
}

std::string Label(double x, double y, const char* anchor, absl::string_view text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor, EscapeHtml(text));
}

std::string Rule(double x1, double y1, double x2, double y2) {
  return absl::StrFormat(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f"/>)", x1, y1, x2, y2);
}

std::string Svg(double width, double height, absl::string_view description, const std::string& content) {
  return absl::StrFormat(R"(<svg viewBox="0 0 %g %g" role="img" aria-label="%s">%s</svg>)", width, height,
                         EscapeHtml(description), content);
}

// The grey of the cost that is in no part.
constexpr size_t kRestColor = 7;

// These two take an index into Breakdown::Costs().
size_t ColorOf(const Partition& partition, size_t part) {
  return part < partition.bar_parts() ? partition.parts[part].color : kRestColor;
}
absl::string_view NameOf(const Partition& partition, size_t part) {
  return part < partition.bar_parts() ? partition.parts[part].heading : partition.rest_name;
}

std::string Legend(const Partition& partition, const Breakdown& all) {
  const std::vector<double> costs = all.Costs(partition, all.total());
  std::string legend;
  for (size_t part = 0; part < costs.size(); ++part) {
    if (costs[part] == 0) continue;
    absl::StrAppend(&legend, "<span><i class=\"p", ColorOf(partition, part), "\"></i>",
                    EscapeHtml(NameOf(partition, part)), "</span>");
  }
  return absl::StrCat("<p class=\"legend\">", legend, "</p>");
}

const char* UnitOf(const Partition& partition, const Measures& all) {
  if (partition.cost == v1::Abilities::COST_CPU_TIME)
    return "CPU time in loads, stores and the kernel each second, by footprint";
  if (partition.cost == v1::Abilities::COST_FAULTS) return "Estimated page faults each second";
  return all.scaled_weight > 0 ? "Estimated cycles of latency each second" : "Estimated accesses each second";
}

}  // namespace

std::string EscapeHtml(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

// Sizes are in the units of an SVG's own box, which are about a pixel each. Labels sit a few of them off their axes.
std::string TimelineChart(const Partition& partition, std::vector<ChartSlice> slices) {
  constexpr Box kPlot{56, 10, 934, 190};
  constexpr double kWidth = 1000;
  const auto seconds = [](const ChartSlice& slice) {
    return absl::ToDoubleSeconds(FromProto(slice.summary.covered()));
  };
  std::erase_if(slices, [&](const ChartSlice& slice) { return seconds(slice) <= 0; });
  if (slices.empty()) return "<p>No times were recorded.</p>";
  Breakdown all;
  for (const ChartSlice& slice : slices) all += slice.sums;
  double top = 1;
  for (const ChartSlice& slice : slices)
    top = std::max(top, static_cast<double>(slice.sums.total().CostWithin(all.total())) / seconds(slice));
  // A chart is read to two digits.
  const auto text_of = [&](double rate) {
    const Estimate rough{rate, std::max(rate / 10, 1.0)};
    return partition.cost == v1::Abilities::COST_CPU_TIME ? CpuTimeText(rough) : Abbreviated(rate);
  };
  const absl::Time start = FromProto(slices.front().summary.start());
  const absl::Duration length = FromProto(slices.back().summary.end()) - start;
  const auto x_of = [&](const google::protobuf::Timestamp& time) {
    return kPlot.x + kPlot.width * absl::FDivDuration(FromProto(time) - start, length);
  };
  const double bottom = kPlot.y + kPlot.height;
  std::string svg;
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = bottom - share * kPlot.height;
    svg += Rule(kPlot.x, y, kPlot.x + kPlot.width, y) + Label(kPlot.x - 6, y + 4, "end", text_of(share * top));
  }
  for (const ChartSlice& slice : slices) {
    const double x = x_of(slice.summary.start());
    const std::vector<double> costs = slice.sums.Costs(partition, all.total());
    double y = bottom;
    for (size_t place = 0; place < costs.size(); ++place) {
      const double rate = costs[place] / seconds(slice);
      if (rate == 0) continue;
      y -= rate / top * kPlot.height;
      svg += Rect({x, y, std::max(x_of(slice.summary.end()) - x - 1, 0.5), rate / top * kPlot.height},
                  ColorOf(partition, place),
                  absl::StrCat(TimeText(slice.summary.start()), " ", NameOf(partition, place), ": ", text_of(rate)));
    }
  }
  svg += Label(kPlot.x, bottom + 18, "start", TimeText(slices.front().summary.start())) +
         Label(kPlot.x + kPlot.width, bottom + 18, "end", TimeText(slices.back().summary.end()));
  const char* const unit = UnitOf(partition, all.total());
  return absl::StrCat("<p class=\"note\">", unit, ".</p>", Svg(kWidth, bottom + 24, unit, svg), Legend(partition, all));
}

std::string LatencyCharts(const v1::LatencyReport& report) {
  constexpr Box kPlot{10, 6, 300, 70};
  if (report.rows().empty()) return "";
  const v1::LatencyReport::Histogram& all = report.rows(0);
  const auto octave = [](uint64_t cycles) { return std::log2(std::max(static_cast<double>(cycles), 1.0)); };
  const double low = std::floor(octave(all.buckets(0).first()));
  const double high = std::max(std::ceil(octave(all.buckets().rbegin()->last() + 1)), low + 1);
  const auto x_of = [&](double octaves) { return kPlot.x + kPlot.width * (octaves - low) / (high - low); };
  const double bottom = kPlot.y + kPlot.height;
  std::string html;
  for (const v1::LatencyReport::Histogram& each : report.rows()) {
    if (each.group() != all.group() || &each == &all) continue;
    const auto density = [&](const v1::LatencyReport::Bucket& bucket) {
      return static_cast<double>(bucket.accesses()) / std::max(octave(bucket.last() + 1) - octave(bucket.first()), 0.1);
    };
    const double tallest = std::max(density(*std::ranges::max_element(each.buckets(), {}, density)), 1.0);
    const size_t place =
        std::min<size_t>(std::ranges::find(Mix::kNames, each.level()) - std::begin(Mix::kNames), Mix::kPlaceCount);
    std::string svg = Rule(kPlot.x, bottom, kPlot.x + kPlot.width, bottom);
    for (const v1::LatencyReport::Bucket& bucket : each.buckets()) {
      const double height = std::max(density(bucket) / tallest * kPlot.height, 1.0);
      const double x = x_of(octave(bucket.first()));
      svg += Rect(
          {x, bottom - height, x_of(octave(bucket.last() + 1)) - x, height}, place,
          absl::StrCat(bucket.first(), " to ", bucket.last(), " cycles: ", WithCommas(bucket.samples()), " samples"));
    }
    for (auto tick = static_cast<int>(low); tick < high; tick += 2)
      svg += Label(x_of(tick), bottom + 14, "middle", Whole(std::exp2(tick)));
    std::string caption = absl::StrCat("<b>", EscapeHtml(each.level()), "</b> ",
                                       ShareCell(each.share(), each.share_error()), " of latency");
    for (const auto& [name, cycles] : {std::pair("p50", each.p50()), {"p90", each.p90()}, {"p99", each.p99()}}) {
      const bool is_floor = each.has_saturated_from() && cycles >= each.saturated_from();
      if (cycles > 0) absl::StrAppend(&caption, ", ", name, is_floor ? " at least " : " ", Whole(cycles));
    }
    absl::StrAppend(&html, "<figure><figcaption>", caption, "</figcaption>", Svg(320, bottom + 18, each.level(), svg),
                    "</figure>");
  }
  return absl::StrCat("<div class=\"grid\">", html, "</div>");
}

std::string CostBar(const Partition& partition, const Breakdown& row, const Measures& whole) {
  constexpr Box kBar{0, 0, 160, 12};
  const std::vector<double> costs = row.Costs(partition, whole);
  std::string svg;
  double x = 0;
  for (size_t part = 0; part < costs.size(); ++part) {
    const double width = kBar.width * Ratio(costs[part], row.total().CostWithin(whole));
    if (width > 0) svg += Rect({x, 0, width, kBar.height}, ColorOf(partition, part), NameOf(partition, part));
    x += width;
  }
  return svg.empty() ? "" : Svg(kBar.width, kBar.height, absl::StrCat("The parts of its ", partition.cost_name), svg);
}

}  // namespace memd
