#include "client/views/charts.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/times.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"

namespace memd {
namespace {

struct Box {
  double x, y, width, height;
};

std::string Rect(Box box, size_t place, absl::string_view tip) {
  return absl::StrFormat(R"(<rect class="p%d" x="%.1f" y="%.1f" width="%.1f" height="%.1f"><title>%s</title></rect>)",
                         place, box.x, box.y, box.width, box.height, EscapeHtml(tip));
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

std::string Legend(const Mix& all) {
  std::string legend;
  for (size_t place = 0; place < Mix::kPlaceCount; ++place) {
    if (all.Cycles(static_cast<Mix::Part>(place)) > 0)
      absl::StrAppend(&legend, "<span><i class=\"p", place, "\"></i>", Mix::kNames[place], "</span>");
  }
  return legend.empty() ? ""
                        : absl::StrCat("<p class=\"legend\">", legend, "<span><i class=\"p", Mix::kPlaceCount,
                                       "\"></i>stores and unknown</span></p>");
}

// For each place, and then for the rest.
std::vector<double> CostsOf(const Mix& mix, bool has_latency) {
  std::vector<double> costs;
  uint64_t rest = has_latency ? mix.total().scaled_weight : mix.total().accesses;
  for (size_t place = 0; place < Mix::kPlaceCount; ++place) {
    costs.push_back(static_cast<double>(mix.Cycles(static_cast<Mix::Part>(place))));
    rest -= mix.Cycles(static_cast<Mix::Part>(place));
  }
  costs.push_back(static_cast<double>(rest));
  return costs;
}

absl::string_view PlaceName(size_t place) { return place < Mix::kPlaceCount ? Mix::kNames[place] : "other"; }

}  // namespace

std::string EscapeHtml(absl::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string TimelineChart(const std::vector<TimelineSlice>& all_slices) {
  constexpr Box kPlot{56, 10, 934, 190};
  std::vector<TimelineSlice> slices = all_slices;
  std::erase_if(slices,
                [](const TimelineSlice& slice) { return FromProto(slice.summary.covered()) <= absl::ZeroDuration(); });
  if (slices.empty()) return "<p>No times were recorded.</p>";
  Mix all;
  for (const TimelineSlice& slice : slices) all += slice.mix;
  const bool has_latency = all.total().scaled_weight > 0;
  const auto seconds = [](const TimelineSlice& slice) {
    return absl::ToDoubleSeconds(FromProto(slice.summary.covered()));
  };
  double top = 1;
  for (const TimelineSlice& slice : slices) {
    top =
        std::max(top, static_cast<double>(has_latency ? slice.mix.total().scaled_weight : slice.mix.total().accesses) /
                          seconds(slice));
  }
  const absl::Time start = FromProto(slices.front().summary.start());
  const absl::Duration length = FromProto(slices.back().summary.end()) - start;
  const auto x_of = [&](const google::protobuf::Timestamp& time) {
    return kPlot.x + kPlot.width * absl::FDivDuration(FromProto(time) - start, length);
  };
  const double bottom = kPlot.y + kPlot.height;
  std::string svg;
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = bottom - share * kPlot.height;
    svg += Rule(kPlot.x, y, kPlot.x + kPlot.width, y) + Label(kPlot.x - 6, y + 4, "end", Abbreviated(share * top));
  }
  for (const TimelineSlice& slice : slices) {
    const double x = x_of(slice.summary.start());
    const std::vector<double> costs = CostsOf(slice.mix, has_latency);
    double y = bottom;
    for (size_t place = 0; place < costs.size(); ++place) {
      const double rate = costs[place] / seconds(slice);
      if (rate == 0) continue;
      y -= rate / top * kPlot.height;
      svg += Rect({x, y, std::max(x_of(slice.summary.end()) - x - 1, 0.5), rate / top * kPlot.height}, place,
                  absl::StrCat(TimeText(slice.summary.start()), " ", PlaceName(place), ": ", Abbreviated(rate)));
    }
  }
  svg += Label(kPlot.x, bottom + 18, "start", TimeText(slices.front().summary.start())) +
         Label(kPlot.x + kPlot.width, bottom + 18, "end", TimeText(slices.back().summary.end()));
  const char* const unit =
      has_latency ? "Estimated cycles of latency each second" : "Estimated page faults each second";
  return absl::StrCat("<p class=\"note\">", unit, ".</p>", Svg(1000, bottom + 24, unit, svg), Legend(all));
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
    std::string caption =
        absl::StrCat("<b>", EscapeHtml(each.level()), "</b> ", PercentText(each.share()), " of latency");
    for (const auto& [name, cycles] : {std::pair("p50", each.p50()), {"p90", each.p90()}, {"p99", each.p99()}}) {
      const bool is_floor = each.has_saturated_from() && cycles >= each.saturated_from();
      if (cycles > 0) absl::StrAppend(&caption, ", ", name, is_floor ? " at least " : " ", Whole(cycles));
    }
    absl::StrAppend(&html, "<figure><figcaption>", caption, "</figcaption>", Svg(320, bottom + 18, each.level(), svg),
                    "</figure>");
  }
  return absl::StrCat("<div class=\"grid\">", html, "</div>");
}

std::string LevelBar(const Mix& mix) {
  constexpr Box kBar{0, 0, 160, 12};
  if (mix.total().scaled_weight == 0) return "";
  const std::vector<double> costs = CostsOf(mix, /*has_latency=*/true);
  std::string svg;
  double x = 0;
  for (size_t place = 0; place < costs.size(); ++place) {
    const double share = Ratio(costs[place], mix.total().scaled_weight);
    if (share > 0)
      svg += Rect({x, 0, share * kBar.width, kBar.height}, place,
                  absl::StrCat(PlaceName(place), " ", PercentText(100 * share)));
    x += share * kBar.width;
  }
  return Svg(kBar.width, kBar.height, "Latency by level", svg);
}

}  // namespace memd
