// The first tab of `top`: two lists, of which the lower one breaks down the row that is selected in the upper.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/render/page.h"
#include "client/top/columns.h"
#include "client/views/answer_columns.h"
#include "profile/analysis/rows.h"

namespace memd {

// What a list is of.
struct Dimension {
  absl::string_view title;
  absl::string_view keys;        // That tell rows apart, separated by commas.
  absl::string_view label = {};  // A further key that describes a row.
};

// From the top of the drill-down to its bottom.
inline constexpr Dimension kWorkloads{"WORKLOAD", "workload"}, kProcesses{"PROCESS", "pid", "comm"},
    kHostsProcesses{"PROCESS", "pid,host", "comm"}, kFunctions{"FUNCTION", "symbol,dso"},
    kData{"DATA", "symbol_daddr,dso_daddr"};
inline constexpr std::array<std::pair<const Dimension*, const Dimension*>, 4> kDepths = {
    {{&kWorkloads, &kFunctions}, {&kProcesses, &kFunctions}, {&kFunctions, &kData}, {&kData, nullptr}}};

class Overview {
 public:
  using Values = std::vector<std::string>;

  // Asks for the lists at `depth`. On failure, it keeps what it has.
  absl::Status Refresh(Backend& backend, const v1::QueryRequest& query, size_t depth);
  const Dimension& UpperAt(size_t depth) const {
    return kDepths.at(depth).first == &kProcesses && has_many_hosts_ ? kHostsProcesses : *kDepths.at(depth).first;
  }
  // That of the lower list, whose rows rest on the fewest samples.
  const v1::Summary& summary() const { return lists_.summary; }

  // Only rows that have this text are listed, in any case.
  void SetSearch(absl::string_view text);
  void MoveSelection(int steps);
  // The values of the upper list's keys, and its text. Empty for "(all)".
  const Values& selected() const { return selected_; }
  void Select(Values values) { selected_ = std::move(values); }
  std::string SelectedLabel() const;
  // Of the selected function, or else the first that is listed.
  std::string FirstFunction() const;

  TopColumns& columns() { return columns_; }
  const TopColumns& columns() const { return columns_; }

  // Without colours, bars are drawn in letters.
  std::vector<Line> Render(size_t width, size_t height, bool shows_selection, bool has_colors) const;

 private:
  struct Sums {
    void Add(const Partition& partition, const TypedRow& row, const Dimension& dimension);

    Breakdown breakdown;
    Votes label;
  };
  struct Group {
    Sums sums;
    std::map<Values, Sums> parts;
  };
  struct Lists {
    v1::Summary summary;
    Group all;
    std::map<Values, Group> groups;
    OwnCpuTime own_time;
  };
  struct Entry {
    const Values* values;  // Null for "(all)".
    TopColumns::Row row;
  };

  absl::StatusOr<Lists> Ask(Backend& backend, const v1::QueryRequest& query, size_t depth,
                            const Partition& partition) const;
  bool Matches(const std::string& text) const;
  std::vector<Entry> Sorted(std::vector<Entry> entries) const;
  Entry All() const;
  std::vector<Entry> Upper() const;
  std::vector<Entry> Lower() const;
  size_t SelectedIndex(const std::vector<Entry>& upper) const;
  std::vector<Line> RenderList(const std::string& title, const std::vector<Entry>& entries,
                               std::optional<size_t> selected, size_t width, size_t rows, bool has_colors) const;

  bool has_many_hosts_ = false;
  size_t depth_ = 0;
  Lists lists_;
  TopColumns columns_;
  Values selected_;
  std::string search_;
};

}  // namespace memd
