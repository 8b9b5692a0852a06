// Where the user has drilled down to in `top`, and so what its two lists show.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "proto/memd.pb.h"

namespace memd {

// What the rows of a list are.
struct Dimension {
  absl::string_view title;
  absl::string_view keys;        // Those that tell rows apart, separated by commas.
  absl::string_view label = {};  // A further key that describes a row.
  bool is_task = false;          // It says who ran, and not which code or data.
};

inline constexpr Dimension kWorkloads{"WORKLOAD", "workload", "", true};
inline constexpr Dimension kProcesses{"PROCESS", "pid", "comm", true};
inline constexpr Dimension kHostsProcesses{"PROCESS", "pid,host", "comm", true};
inline constexpr Dimension kFunctions{"FUNCTION", "symbol,dso"};
inline constexpr Dimension kData{"DATA", "symbol_daddr,dso_daddr"};
inline constexpr Dimension kFields{"FIELD", "field,type"};
inline constexpr Dimension kCallers{"CALLER", "caller"};

class DrillDown {
 public:
  // A row that the user has entered.
  struct Step {
    const Dimension* dimension;
    std::vector<std::string> values;  // Of its keys; empty for "(all)".
    std::string label;
  };

  explicit DrillDown(bool has_many_hosts) : has_many_hosts_(has_many_hosts) {}

  const Dimension& upper() const { return *upper_; }
  // It breaks down the row that is selected in the upper list. Null if nothing is left to break it down by.
  const Dimension* lower() const;
  std::span<const Step> steps() const { return steps_; }

  // Shows `dimension` in the lower list, or the usual one again if it is shown already.
  void ToggleLower(const Dimension& dimension);
  // Enters a row of the upper list. Returns false if that is the last list.
  bool Descend(std::vector<std::string> values, std::string label);
  // Returns the values of the row that it leaves. There must be a step.
  std::vector<std::string> Ascend();

  // Keeps `query` to one row, in place of its own filters on that row's keys.
  static void AddFilters(const Dimension& dimension, std::span<const std::string> values, v1::QueryRequest& query);
  // The same for the row of each step.
  void Apply(bool only_tasks, v1::QueryRequest& query) const;
  // "checkout > 1000 > Router::Pick"
  std::string PathText(bool only_tasks) const;

 private:
  bool IsUsed(const Dimension* dimension) const;

  const bool has_many_hosts_;
  std::vector<Step> steps_;
  const Dimension* upper_ = &kWorkloads;
  const Dimension* chosen_lower_ = nullptr;
};

}  // namespace memd
