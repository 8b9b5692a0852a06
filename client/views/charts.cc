#include "client/views/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "client/views/cells.h"
#include "profile/analysis/rows.h"

namespace memd {

using svg::Box, svg::Label, svg::Rect, svg::Rule;

size_t ColorOfPart(const Partition& partition, size_t part) {
  return part < partition.bar_parts() ? partition.parts[part].color : svg::kRestColor;
}

absl::string_view NameOfPart(const Partition& partition, size_t part) {
  return part < partition.bar_parts() ? partition.parts[part].heading : partition.rest_name;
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
    std::string shapes = Rule(kPlot.x, bottom, kPlot.x + kPlot.width, bottom);
    for (const v1::LatencyReport::Bucket& bucket : each.buckets()) {
      const double height = std::max(density(bucket) / tallest * kPlot.height, 1.0);
      const double x = x_of(octave(bucket.first()));
      shapes += Rect(
          {x, bottom - height, x_of(octave(bucket.last() + 1)) - x, height}, place,
          absl::StrCat(bucket.first(), " to ", bucket.last(), " cycles: ", WithCommas(bucket.samples()), " samples"));
    }
    for (auto tick = static_cast<int>(low); tick < high; tick += 2)
      shapes += Label(x_of(tick), bottom + 14, "middle", Whole(std::exp2(tick)));
    std::string caption = absl::StrCat("<b>", EscapeHtml(each.level()), "</b> ",
                                       ShareCell(each.share(), each.share_error()), " of latency");
    for (const auto& [name, cycles] : {std::pair("p50", each.p50()), {"p90", each.p90()}, {"p99", each.p99()}}) {
      const bool is_floor = each.has_saturated_from() && cycles >= each.saturated_from();
      if (cycles > 0) absl::StrAppend(&caption, ", ", name, is_floor ? " at least " : " ", Whole(cycles));
    }
    absl::StrAppend(&html, "<figure><figcaption>", caption, "</figcaption>",
                    svg::Picture(320, bottom + 18, each.level(), shapes), "</figure>");
  }
  return absl::StrCat("<div class=\"grid\">", html, "</div>");
}

std::string CostBar(const Partition& partition, const Breakdown& row, const Measures& whole) {
  constexpr Box kBar{0, 0, 160, 12};
  const std::vector<double> costs = row.Costs(partition, whole);
  std::string shapes;
  double x = 0;
  for (size_t part = 0; part < costs.size(); ++part) {
    const double width = kBar.width * Ratio(costs[part], row.total().CostWithin(whole));
    if (width > 0)
      shapes += Rect({x, 0, width, kBar.height}, ColorOfPart(partition, part), NameOfPart(partition, part));
    x += width;
  }
  return shapes.empty()
             ? ""
             : svg::Picture(kBar.width, kBar.height, absl::StrCat("The parts of its ", partition.cost_name), shapes);
}

}  // namespace memd
