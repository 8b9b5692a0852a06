// Makes a window's tables from rows that have every key.

#pragma once

#include <cstddef>
#include <vector>

#include "profile/table/table.h"
#include "profile/window/window.h"

namespace memd {

// As long as those rows fit, they stay one table, which is far cheaper to make than one of each type.
class WindowBuilder {
 public:
  // Before compression.
  explicit WindowBuilder(size_t max_bytes);

  // `type` is below kTotalsTables.
  void AddTotals(size_t type, const v1::Table& rows) { Add(type, rows); }
  // They have DetailKeys(), in that order, and the same samples as each table of totals.
  void AddDetail(v1::Table rows);

  size_t bytes() const;
  void Finish(Window& window) &&;

 private:
  void Add(size_t type, const v1::Table& rows);
  void Spill();

  size_t max_bytes_;
  std::vector<Table> tables_;  // By type: those of totals, and once it has spilled, the rest.
  v1::Table detail_;
  size_t detail_bytes_ = 0;
};

}  // namespace memd
