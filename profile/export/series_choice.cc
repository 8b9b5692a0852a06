#include "profile/export/series_choice.h"

#include <algorithm>
#include <functional>

namespace memd {
namespace {

constexpr size_t kMaxOutsiders = 1024;
// What is left of a cost after a second. It halves in about a minute.
constexpr double kFading = 0.99;
// To replace a member, an outsider must cost this many times as much, so that two alike do not take turns.
constexpr double kAdvantage = 4;
// It must also have this part of all recent cost, and have run in this many seconds. A command that runs once does not.
constexpr double kLeastPart = 0.005;
constexpr uint32_t kLeastSeconds = 3;

}  // namespace

void SeriesChoice::Fade() {
  recent_total_ *= kFading;
  for (Records* records : {&members_, &outsiders_}) {
    for (auto& [workload, record] : *records) record.recent_cost *= kFading;
  }
  if (outsiders_.size() < kMaxOutsiders) return;
  // Only a few hundred can be above this, so it always makes room.
  absl::erase_if(outsiders_,
                 [&](const auto& each) { return each.second.recent_cost < kLeastPart / 2 * recent_total_; });
}

bool SeriesChoice::MakesRoomFor(const Record& outsider) {
  if (members_.empty() || outsider.active_seconds < kLeastSeconds || outsider.recent_cost < kLeastPart * recent_total_)
    return false;
  const auto cheapest = std::ranges::min_element(members_, {}, [](const auto& each) {
    return std::pair<double, absl::string_view>(each.second.recent_cost, each.first);
  });
  if (outsider.recent_cost <= kAdvantage * cheapest->second.recent_cost) return false;
  members_.erase(cheapest);
  return true;
}

void SeriesChoice::Observe(Costs costs, bool has_room) {
  Fade();
  std::ranges::sort(costs, std::greater(), [](const auto& each) { return std::pair(each.second, each.first); });
  const auto add = [&](Record& record, uint64_t cost) {
    record.recent_cost += static_cast<double>(cost);
    recent_total_ += static_cast<double>(cost);
    ++record.active_seconds;
  };
  // Members first, so that none is replaced for lack of this second's cost.
  for (const auto& [workload, cost] : costs) {
    if (Has(workload)) add(members_[workload], cost);
  }
  std::erase_if(costs, [&](const auto& each) { return Has(each.first); });
  for (const auto& [workload, cost] : costs) {
    if (outsiders_.size() >= kMaxOutsiders && !outsiders_.contains(workload)) continue;
    Record& record = outsiders_[workload];
    add(record, cost);
    if ((has_room && members_.size() < places_) || MakesRoomFor(record)) members_.insert(outsiders_.extract(workload));
  }
}

void SeriesChoice::Review() {
  for (Records* records : {&members_, &outsiders_}) {
    absl::erase_if(*records, [](const auto& each) { return each.second.active_seconds == 0; });
    for (auto& [workload, record] : *records) record.active_seconds = 0;
  }
}

}  // namespace memd
