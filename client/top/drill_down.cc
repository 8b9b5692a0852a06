#include "client/top/drill_down.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace memd {

bool DrillDown::IsUsed(const Dimension* dimension) const {
  return dimension == upper_ || std::ranges::count(steps_, dimension, &Step::dimension) > 0;
}

const Dimension* DrillDown::lower() const {
  for (const Dimension* dimension : {chosen_lower_, &kFunctions, &kData, &kFields}) {
    if (dimension != nullptr && !IsUsed(dimension)) return dimension;
  }
  return nullptr;
}

void DrillDown::ToggleLower(const Dimension& dimension) {
  chosen_lower_ = chosen_lower_ == &dimension ? nullptr : &dimension;
}

bool DrillDown::Descend(std::vector<std::string> values, std::string label) {
  const Dimension* next = lower();
  // A workload's processes come before its functions, though the lower list skips them.
  if (upper_ == &kWorkloads && next == &kFunctions) next = has_many_hosts_ ? &kHostsProcesses : &kProcesses;
  if (next == nullptr) return false;
  steps_.push_back({std::exchange(upper_, next), std::move(values), std::move(label)});
  return true;
}

std::vector<std::string> DrillDown::Ascend() {
  Step step = std::move(steps_.back());
  steps_.pop_back();
  upper_ = step.dimension;
  return step.values;
}

void DrillDown::AddFilters(const Dimension& dimension, std::span<const std::string> values, v1::QueryRequest& query) {
  auto& filters = *query.mutable_filters();
  const std::vector<std::string> keys = absl::StrSplit(dimension.keys, ',');
  for (size_t k = 0; k < std::min(values.size(), keys.size()); ++k) {
    filters.erase(std::ranges::remove(filters, keys[k], &v1::Filter::key).begin(), filters.end());
    filters.Add()->set_key(keys[k]);
    filters.rbegin()->set_value(values[k]);
  }
}

void DrillDown::Apply(bool only_tasks, v1::QueryRequest& query) const {
  for (const Step& step : steps_) {
    if (!only_tasks || step.dimension->is_task) AddFilters(*step.dimension, step.values, query);
  }
}

std::string DrillDown::PathText(bool only_tasks) const {
  std::string text;
  for (const Step& step : steps_) {
    if (only_tasks && !step.dimension->is_task) continue;
    absl::StrAppend(&text, text.empty() ? "" : " > ", step.values.empty() ? "(all)" : step.label);
  }
  return text;
}

}  // namespace memd
