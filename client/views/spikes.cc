#include "client/views/spikes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/times.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

// With fewer slices there is no usual rate to compare with.
constexpr size_t kLeastSlices = 5;
// A slice's rate is lowered by this many standard errors before it is compared. Of a hundred slices, hardly one is that
// far off by chance.
constexpr double kStandardErrors = 3;

double MedianOf(std::span<const TimeSlice> slices, const auto& rate_of) {
  std::vector<double> rates;
  for (const TimeSlice& slice : slices) rates.push_back(rate_of(slice));
  const auto middle = rates.begin() + std::ssize(rates) / 2;
  std::ranges::nth_element(rates, middle);
  return *middle;
}

double RelativeError(const Measures& part, const Measures& whole) {
  return Ratio(std::sqrt(whole.scaled_weight > 0 ? part.cycles_variance : part.accesses_variance),
               part.CostWithin(whole));
}

// Sets the spike's workload, and returns how far its slices together rose above the usual rate.
double Attribute(std::span<const TimeSlice> slices, const Measures& whole, Spike& spike) {
  const std::span<const TimeSlice> own = slices.subspan(spike.first_slice, spike.last_slice - spike.first_slice + 1);
  double total_rise = 0;
  std::map<std::string, double> rises;
  for (const TimeSlice& slice : own) {
    total_rise += slice.RateOf(slice.total, whole) - spike.usual_rate;
    for (const auto& [workload, measures] : slice.workloads) rises[workload] += slice.RateOf(measures, whole);
  }
  for (auto& entry : rises) {
    entry.second -= static_cast<double>(own.size()) * MedianOf(slices, [&](const TimeSlice& slice) {
                      const auto found = slice.workloads.find(entry.first);
                      return found == slice.workloads.end() ? 0 : slice.RateOf(found->second, whole);
                    });
  }
  const auto& [workload, rise] = *std::ranges::max_element(rises, {}, [](const auto& entry) { return entry.second; });
  spike.workload = workload;
  spike.percent_of_rise = std::min(Percent(rise, total_rise), 100.0);
  return total_rise;
}

}  // namespace

double TimeSlice::RateOf(const Measures& part, const Measures& whole) const {
  return Ratio(part.CostWithin(whole), absl::ToDoubleSeconds(FromProto(summary.covered())));
}

std::vector<Spike> FindSpikes(std::span<const TimeSlice> slices, const Measures& whole, size_t limit) {
  if (slices.size() < kLeastSlices) return {};
  const auto rate_of = [&](const TimeSlice& slice) { return slice.RateOf(slice.total, whole); };
  const double usual = MedianOf(slices, rate_of);
  std::vector<std::pair<double, Spike>> found;  // With the rise of each.
  for (size_t i = 0; i < slices.size(); ++i) {
    const double rate = rate_of(slices[i]);
    if (rate * (1 - kStandardErrors * RelativeError(slices[i].total, whole)) <= 2 * usual) continue;
    // Time in which nothing was sampled has no slices, and ends a spike too.
    const bool continues = !found.empty() && found.back().second.last_slice + 1 == i &&
                           FromProto(slices[i].summary.start()) <= FromProto(slices[i - 1].summary.end());
    if (!continues) found.push_back({0, {i, i, i, usual, 0, "", 0}});
    Spike& spike = found.back().second;
    spike.last_slice = i;
    if (rate > spike.peak_rate) spike.peak_slice = i;
    spike.peak_rate = std::max(spike.peak_rate, rate);
  }
  for (auto& [rise, spike] : found) rise = Attribute(slices, whole, spike);
  std::ranges::stable_sort(found, std::greater(), &std::pair<double, Spike>::first);
  std::vector<Spike> largest;
  for (size_t i = 0; i < std::min(limit, found.size()); ++i) largest.push_back(std::move(found[i].second));
  return largest;
}

}  // namespace memd
