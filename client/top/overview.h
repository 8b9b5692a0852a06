// The first tab of `top`: two lists, of which the lower one breaks down the row that is selected in the upper.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/render/page.h"
#include "client/top/columns.h"
#include "client/top/drill_down.h"
#include "client/views/answer_columns.h"
#include "profile/analysis/rows.h"

namespace memd {

class Overview {
 public:
  using Values = std::vector<std::string>;

  // `lower` may be null. On failure, it keeps the lists that it has.
  absl::Status Refresh(Backend& backend, const v1::QueryRequest& query, const Dimension& upper, const Dimension* lower);
  // The summary of the lower list, whose rows rest on the fewest samples.
  const v1::Summary& summary() const { return lists_.summary; }

  // Only rows that have this text are listed, in any case.
  void SetSearch(absl::string_view text);
  void MoveSelection(int steps);
  // The values of the upper list's keys, and its text. Empty for "(all)".
  const Values& selected() const { return selected_; }
  void Select(Values values) { selected_ = std::move(values); }
  std::string SelectedLabel() const;
  // The selected function, or else the first that is listed. Empty if neither list has one.
  std::string FirstFunction() const;

  TopColumns& columns() { return columns_; }
  const TopColumns& columns() const { return columns_; }

  struct Canvas {
    size_t width;
    size_t height;
    bool has_colors = false;  // Without colours, bars are drawn in letters.
    bool shows_selection = false;
    std::string hint = {};  // For the line between the lists.
  };
  std::vector<Line> Render(const Canvas& canvas) const;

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
    const Dimension* upper = &kWorkloads;
    const Dimension* lower = nullptr;
    v1::Summary summary;
    Group all;
    std::map<Values, Group> groups;
    OwnCpuTime own_time;
  };
  struct Entry {
    const Values* values;  // Null for "(all)".
    TopColumns::Row row;
  };

  static absl::StatusOr<Lists> Ask(Backend& backend, const v1::QueryRequest& query, const Dimension& upper,
                                   const Dimension* lower, const Partition& partition);
  bool Matches(const std::string& text) const;
  std::vector<Entry> Sorted(std::vector<Entry> entries) const;
  Entry All() const;
  std::vector<Entry> Upper() const;
  std::vector<Entry> Lower() const;
  size_t SelectedIndex(const std::vector<Entry>& upper) const;
  std::vector<Line> RenderList(const std::string& title, const std::vector<Entry>& entries,
                               std::optional<size_t> selected, size_t width, size_t rows, bool has_colors) const;

  Lists lists_;
  TopColumns columns_;
  Values selected_;
  std::string search_;
};

}  // namespace memd
