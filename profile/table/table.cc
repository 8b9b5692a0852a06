#include "profile/table/table.h"

#include <algorithm>

#include "base/check.h"

namespace memd {

const Code* Table::ColumnOf(const Key* key) const {
  const size_t index = std::ranges::find(keys, key) - keys.begin();
  CHECK(index < keys.size());
  return columns[index].data();
}

void Table::AddColumn(const Key* key, Code code) {
  columns.emplace_back(size(), code);
  keys.push_back(key);
}

void Table::ForgetOutsideLines() {
  const Code* const lines = ColumnOf(KeyNamed("line"));
  for (size_t k = 0; k < keys.size(); ++k) {
    if (keys[k] == KeyNamed("op")) continue;
    const Code unknown = keys[k]->unknown_code();
    for (size_t row = 0; row < columns[k].size(); ++row) {
      if (lines[row] == kUnknownCode) columns[k][row] = unknown;
    }
  }
}

}  // namespace memd
