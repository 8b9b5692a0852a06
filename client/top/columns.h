// The columns of numbers in the lists of `top`, which depend on the source.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/render/page.h"
#include "client/views/breakdown.h"

namespace memd {

class TopColumns {
 public:
  struct Row {
    std::string text;
    const Breakdown* sums;
    Measures own_time = {};  // For the timer: all CPU time of its workload or process.
    bool is_folded = false;  // It stands for names that were not kept, and so always goes last.
    bool is_code = false;    // Its text is a function, variable or field, perhaps followed by two spaces and a binary.
  };

  // What --sort takes, for any source.
  static std::vector<std::string> SortNames();

  // `all` is the row of everything. Columns that it has no value for are left out.
  void SetSource(const v1::Summary& summary, const Row& all);

  // By one of SortNames(), in any case. Returns false if there is none such.
  bool SortBy(absl::string_view name);
  void MoveSort(int steps);
  // Says so if the source cannot fill the column that was asked for. Else it is empty.
  std::string SortNotice() const;
  // Whether `a` goes above `b`.
  bool IsBefore(const Row& a, const Row& b) const;

  // Both fit `width`. Without colours, bars are drawn in letters.
  Line HeadingLine(const std::string& title, size_t width, bool has_colors) const;
  Line RowLine(const Row& row, Style style, size_t width, bool has_colors) const;

 private:
  struct Column {
    enum class Kind : uint8_t { kShare, kMargin, kRate, kLatency, kOwnShare, kPart };

    size_t width() const;

    Kind kind;
    absl::string_view heading;
    absl::string_view name;  // Empty if rows cannot be sorted by it.
    int priority;            // On a narrow screen, the lowest go first.
    size_t part = 0;
  };
  struct Layout {
    size_t name_width;
    std::vector<Column> columns;
    size_t bar_width;
  };

  static std::vector<Column> ColumnsOf(const Partition& partition);
  std::optional<Estimate> ValueAt(const Column& column, const Row& row) const;
  std::string TextAt(const Column& column, const Row& row) const;
  const Column& SortColumn() const;
  Layout LayOutFor(size_t width) const;

  v1::Source source_;
  const Partition* partition_ = &Partition::Of({});
  Measures total_;
  double seconds_ = 0;
  std::vector<Column> columns_ = {ColumnsOf(*partition_).front()};  // The first is the share.
  std::string sort_name_ = "share";
};

}  // namespace memd
