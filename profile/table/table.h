// Rows of keys and their measures, column by column, with their names. It is what the namer makes and a query reads.

#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "profile/schema/keys.h"
#include "profile/schema/measures.h"

namespace memd {

// Several rows may have the same keys, and several strings the same text. A TableBuilder adds them up.
struct Table {
  explicit Table(KeyList table_keys = {}) : keys(std::move(table_keys)), columns(keys.size()) {}

  size_t size() const { return columns.empty() ? measures.size() : columns[0].size(); }
  // The codes of a key that it has.
  const Code* ColumnOf(const Key* key) const;
  absl::string_view NameOf(Code code) const { return code < 0 ? ReservedText(code) : strings[code]; }

  // Gives it a column with `code` in every row.
  void AddColumn(const Key* key, Code code);
  // In each row that is on no watched line, makes every key but `op` unknown. It must have the key `line`.
  void ForgetOutsideLines();

  KeyList keys;
  std::vector<std::vector<Code>> columns;  // For each key.
  std::deque<std::string> strings;         // Printable. They never move.
  std::vector<Measures> measures;          // Empty in a table of single samples.
};

}  // namespace memd
