#include "profile/export/series_choice.h"

#include <algorithm>
#include <functional>

namespace memd {
namespace {

constexpr size_t kMaxOutsiders = 1024;
// How much costlier an outsider must be to take a member's place.
constexpr uint64_t kAdvantage = 4;

SeriesChoice::Costs CostliestFirst(SeriesChoice::Costs costs) {
  std::ranges::sort(costs, std::greater(), [](const auto& each) { return std::pair(each.second, each.first); });
  return costs;
}

}  // namespace

void SeriesChoice::Observe(Costs costs, bool has_room) {
  uint64_t total = 0;
  for (const auto& [workload, cost] : costs) total += cost;
  for (const auto& [workload, cost] : CostliestFirst(std::move(costs))) {
    // The last quarter of the places is kept for those with a hundredth of the cost, so that they need not wait.
    const size_t open_places = cost >= total / 100 ? places_ : places_ - places_ / 4;
    if (Has(workload) || (has_room && members_.size() < open_places)) {
      members_[workload] += cost;
      outsiders_.erase(workload);
    } else if (outsiders_.size() < kMaxOutsiders || outsiders_.contains(workload)) {
      outsiders_[workload] += cost;
    }
  }
}

void SeriesChoice::Review() {
  Costs members = CostliestFirst({members_.begin(), members_.end()});
  const Costs outsiders = CostliestFirst({outsiders_.begin(), outsiders_.end()});
  absl::flat_hash_map<std::string, uint64_t> next;
  for (auto outsider = outsiders.begin(); !members.empty(); members.pop_back()) {
    const auto [member, cost] = members.back();
    if (outsider != outsiders.end() && outsider->second > kAdvantage * cost) {
      next[outsider++->first] = 0;
    } else if (cost > 0) {
      next[member] = 0;
    }
  }
  members_ = std::move(next);
  outsiders_.clear();
}

}  // namespace memd
