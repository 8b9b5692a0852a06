#include "client/views/timeline_chart.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/ledger_text.h"
#include "client/views/cells.h"
#include "client/views/charts.h"
#include "client/views/markup.h"
#include "client/views/spikes.h"
#include "profile/analysis/timeline.h"

namespace memd {
namespace {

// Each is then about nine pixels wide.
constexpr uint32_t kSlices = 100;
constexpr size_t kNamedWorkloads = 6, kNamedSpikes = 3;
constexpr double kWidth = 1000;
// There is room above it for the labels of spikes, and to its left for those of rates.
constexpr svg::Box kPlot{56, 22, 910, 150};
constexpr double kBottom = kPlot.y + kPlot.height;

// One colour of a stacked chart.
struct Layer {
  std::string name;
  size_t color;
  std::vector<double> rates = {};  // For each slice.
};

v1::QueryRequest SliceQuery(const v1::QueryRequest& query, const Partition& partition) {
  return WithOnlyKeys(query, absl::StrCat("workload,", partition.keys));
}

// The least of 1, 2, 4, 6 or 8 times a power of ten that is at least `value`. Half of it is a round number too.
double RoundCeiling(double value) {
  const double unit = std::pow(10.0, std::floor(std::log10(std::max(value, 1.0))));
  return value <= unit ? unit : 2 * unit * std::ceil(value / (2 * unit));
}

// A round length of time of which `length` holds at most eight.
absl::Duration TickStep(absl::Duration length) {
  constexpr int kMostTicks = 8;
  constexpr int64_t kSecond = 1000, kMinute = 60 * kSecond, kHour = 60 * kMinute;
  // clang-format off
  constexpr int64_t kStepsMs[] = {
      1, 2, 5, 10, 20, 50, 100, 200, 500,
      kSecond, 2 * kSecond, 5 * kSecond, 10 * kSecond, 15 * kSecond, 30 * kSecond,
      kMinute, 2 * kMinute, 5 * kMinute, 10 * kMinute, 15 * kMinute, 30 * kMinute,
      kHour, 2 * kHour, 3 * kHour, 6 * kHour, 12 * kHour};
  // clang-format on
  for (const int64_t step_ms : kStepsMs) {
    if (length <= kMostTicks * absl::Milliseconds(step_ms)) return absl::Milliseconds(step_ms);
  }
  return absl::Ceil(length / kMostTicks, absl::Hours(24));
}

class Timeline {
 public:
  Timeline(const Partition& partition, std::vector<TimeSlice> slices)
      : partition_(partition),
        slices_(std::move(slices)),
        start_(FromProto(slices_.front().summary.start())),
        end_(FromProto(slices_.back().summary.end())) {
    for (const TimeSlice& slice : slices_) whole_ += slice.total;
    for (const TimeSlice& slice : slices_) top_ = std::max(top_, slice.RateOf(slice.total, whole_));
    top_ = RoundCeiling(top_);
  }

  const std::vector<TimeSlice>& slices() const { return slices_; }
  const Measures& whole() const { return whole_; }

  // A chart is read to two digits.
  std::string RateText(double rate) const {
    const Estimate rough{rate, rate / 50};
    return partition_.cost == v1::Abilities::COST_CPU_TIME ? CpuTimeText(rough) : CountText(rough);
  }

  absl::string_view unit() const {
    if (partition_.cost == v1::Abilities::COST_CPU_TIME) return "CPU time in loads, stores and the kernel";
    if (partition_.cost == v1::Abilities::COST_FAULTS) return "Page faults";
    return whole_.scaled_weight > 0 ? "Cycles of latency" : "Accesses";
  }

  std::vector<Layer> LayersByPart() const {
    std::vector<Layer> layers;
    for (size_t part = 0; part <= partition_.bar_parts(); ++part)
      layers.push_back({std::string(NameOfPart(partition_, part)), ColorOfPart(partition_, part)});
    for (const TimeSlice& slice : slices_) {
      const std::vector<double> costs = slice.parts.Costs(partition_, whole_);
      for (size_t part = 0; part < layers.size(); ++part)
        layers[part].rates.push_back(costs[part] / absl::ToDoubleSeconds(FromProto(slice.summary.covered())));
    }
    return layers;
  }

  // The costliest workloads and the owners of `spikes` are named, and the others share the last layer.
  std::vector<Layer> LayersByWorkload(const std::vector<Spike>& spikes) const {
    std::map<std::string, uint64_t> costs;
    for (const TimeSlice& slice : slices_) {
      for (const auto& [workload, measures] : slice.workloads) costs[workload] += measures.CostWithin(whole_);
    }
    std::vector<std::pair<std::string, uint64_t>> ranked(costs.begin(), costs.end());
    std::ranges::stable_sort(ranked, std::greater(), [&](const auto& entry) {
      return std::pair(std::ranges::count(spikes, entry.first, &Spike::workload) > 0, entry.second);
    });
    ranked.resize(std::min(ranked.size(), kNamedWorkloads));
    std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, uint64_t>::second);
    // Neighbours differ clearly in this order.
    constexpr size_t kColors[kNamedWorkloads] = {2, 4, 0, 3, 1, 5};
    std::vector<Layer> layers;
    for (const auto& [workload, cost] : ranked) layers.push_back({workload, kColors[layers.size()]});
    layers.push_back({"other workloads", svg::kRestColor});
    for (Layer& layer : layers) layer.rates.resize(slices_.size());
    for (size_t i = 0; i < slices_.size(); ++i) {
      for (const auto& [workload, measures] : slices_[i].workloads) {
        Layer& layer = *std::ranges::find(layers.begin(), layers.end() - 1, workload, &Layer::name);
        layer.rates[i] += slices_[i].RateOf(measures, whole_);
      }
    }
    return layers;
  }

  std::string Chart(absl::string_view divided_by, const std::vector<Layer>& layers,
                    const std::vector<Spike>& spikes) const {
    std::string picture = Axes();
    std::string legend;
    std::vector<double> stacked(slices_.size());
    for (const Layer& layer : layers) {
      // A layer that is nowhere half a pixel high would be in the legend alone.
      if (kBottom - YOf(std::ranges::max(layer.rates)) < 0.5) continue;
      absl::StrAppend(&legend, "<span><i class=\"p", layer.color, "\"></i>", EscapeHtml(layer.name), "</span>");
      for (size_t i = 0; i < slices_.size(); ++i) {
        if (layer.rates[i] == 0) continue;
        const v1::Summary& slice = slices_[i].summary;
        const double x = XOf(FromProto(slice.start()));
        stacked[i] += layer.rates[i];
        picture += svg::Rect(
            {x, YOf(stacked[i]), std::max(XOf(FromProto(slice.end())) - x - 1, 0.5), kBottom - YOf(layer.rates[i])},
            layer.color, absl::StrCat(TimeText(slice.start()), " ", layer.name, ": ", RateText(layer.rates[i])));
      }
    }
    for (size_t i = 0; i < spikes.size(); ++i) {
      const v1::Summary& peak = slices_[spikes[i].peak_slice].summary;
      const double x = std::midpoint(XOf(FromProto(peak.start())), XOf(FromProto(peak.end())));
      picture += svg::Label(x, YOf(spikes[i].peak_rate) - 6, "middle", SpikeName(i));
    }
    const std::string title = absl::StrCat(unit(), " in each second, by ", divided_by);
    return absl::StrCat(Element("h3", title), svg::Picture(kWidth, kBottom + 24, title, picture),
                        "<p class=\"legend\">", legend, "</p>");
  }

  static std::string SpikeName(size_t index) { return {static_cast<char>('A' + index)}; }

 private:
  double XOf(absl::Time time) const { return kPlot.x + kPlot.width * absl::FDivDuration(time - start_, end_ - start_); }
  double YOf(double rate) const { return kBottom - rate / top_ * kPlot.height; }

  // Labels sit a few units off their lines.
  std::string Axes() const {
    std::string axes;
    for (const double rate : {0.0, top_ / 2, top_}) {
      axes += svg::Rule(kPlot.x, YOf(rate), kPlot.x + kPlot.width, YOf(rate)) +
              svg::Label(kPlot.x - 6, YOf(rate) + 4, "end", RateText(rate));
    }
    // A daemon's windows are whole seconds, so it gets no finer ticks.
    const bool has_windows = slices_.front().summary.has_longest_window();
    const absl::Duration step = std::max(TickStep(end_ - start_), absl::Seconds(has_windows ? 1 : 0));
    // Ticks fall on round local times, whatever the zone's offset is.
    const absl::Time origin =
        IsWallTime(ToProto(start_))
            ? absl::FromCivil(absl::ToCivilDay(start_, absl::LocalTimeZone()), absl::LocalTimeZone())
            : absl::UnixEpoch();
    for (absl::Time tick = origin + absl::Ceil(start_ - origin, step); tick <= end_; tick += step)
      axes += svg::Rule(XOf(tick), kPlot.y, XOf(tick), kBottom + 4) +
              svg::Label(XOf(tick), kBottom + 18, "middle", TickText(tick, step));
    return axes;
  }

  std::string TickText(absl::Time tick, absl::Duration step) const {
    if (!IsWallTime(ToProto(tick)) || step < absl::Minutes(1))
      return TimeText(ToProto(tick), step < absl::Seconds(1) ? 3 : 0);
    return absl::FormatTime(end_ - start_ > absl::Hours(24) ? "%b %e %H:%M" : "%H:%M", tick, absl::LocalTimeZone());
  }

  const Partition& partition_;
  const std::vector<TimeSlice> slices_;
  const absl::Time start_;
  const absl::Time end_;
  Measures whole_;
  double top_ = 0;  // The rate at the top of the plot.
};

// The function that cost most in a workload between two times. Empty if it has no name or cannot be had.
std::string CostliestFunction(v1::QueryRequest query, const std::string& workload, const v1::Summary& range,
                              Backend& backend) {
  query = OverTimeOf(range, WithOnlyKeys(query, "workload,symbol"));
  if (!range.has_longest_window()) {
    // A recording's times count back from its end.
    const absl::StatusOr<v1::Status> status = backend.GetStatus();
    if (!status.ok()) return "";
    *query.mutable_since()->mutable_ago() =
        ToProto(FromProto(status->end()) - FromProto(range.start()) + absl::Nanoseconds(1));
    *query.mutable_until()->mutable_ago() =
        ToProto(std::max(FromProto(status->end()) - FromProto(range.end()), absl::ZeroDuration()));
  }
  std::string function;
  const auto take = [&](const TypedRow& row) {
    if (function.empty() && row["workload"] == workload) function = row["symbol"];
  };
  return AskRows(backend, query, take).ok() && IsKnown(function) ? ShortName(function) : "";
}

std::string SpikesHtml(const Timeline& timeline, const std::vector<Spike>& spikes, const v1::QueryRequest& query,
                       Backend& backend) {
  std::string html;
  for (size_t i = 0; i < spikes.size(); ++i) {
    const Spike& spike = spikes[i];
    v1::Summary range = timeline.slices()[spike.first_slice].summary;
    *range.mutable_end() = timeline.slices()[spike.last_slice].summary.end();
    // For a recording this takes another pass, which only the largest spike is worth.
    const std::string function =
        i == 0 || !backend.HasAddresses() ? CostliestFunction(query, spike.workload, range, backend) : "";
    html += Element(
        "p", absl::StrCat("Spike ", Timeline::SpikeName(i), ", from ", TimeText(range.start()), " to ",
                          TimeText(range.end()), ", reached ", timeline.RateText(spike.peak_rate),
                          " a second, against a usual ", timeline.RateText(spike.usual_rate), ". ",
                          Whole(spike.percent_of_rise), "% of the rise was in ", spike.workload,
                          function.empty() ? "" : absl::StrCat(", whose costliest function then was ", function), "."));
  }
  return html;
}

}  // namespace

void ExpectTimeline(const v1::QueryRequest& query, const Partition& partition, Backend& backend) {
  backend.Expect(SliceQuery(query, partition), kSlices);
}

absl::StatusOr<std::string> TimelineHtml(const v1::QueryRequest& query, const Partition& partition, Backend& backend) {
  std::vector<TimeSlice> slices(kSlices);
  const auto take = [&](size_t slice, const TypedRow& row) {
    slices[slice].total += row.measures();
    slices[slice].parts.Add(partition, row);
    slices[slice].workloads[row["workload"]] += row.measures();
  };
  ASSIGN_OR_RETURN(const std::vector<v1::Summary> summaries,
                   AskSlices(backend, SliceQuery(query, partition), kSlices, take));
  for (size_t i = 0; i < summaries.size(); ++i) slices[i].summary = summaries[i];
  std::erase_if(slices,
                [](const TimeSlice& slice) { return FromProto(slice.summary.covered()) <= absl::ZeroDuration(); });
  if (slices.size() < 2) return "";

  const Timeline timeline(partition, std::move(slices));
  const std::vector<Spike> spikes = FindSpikes(timeline.slices(), timeline.whole(), kNamedSpikes);
  const std::vector<Layer> workloads = timeline.LayersByWorkload(spikes);
  const bool has_several_workloads = workloads.size() > 2;
  return absl::StrCat(has_several_workloads ? timeline.Chart("workload", workloads, spikes) : "",
                      timeline.Chart(partition.divided_by, timeline.LayersByPart(), spikes),
                      SpikesHtml(timeline, spikes, query, backend));
}

}  // namespace memd
