// Rows of named keys and their measures. `v1::Table` is the form in which they travel and are kept; `Table` is the
// form in which they are added up.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "profile/keys.h"
#include "profile/measures.h"
#include "profile/row_table.h"
#include "profile/string_pool.h"
#include "proto/window.pb.h"

namespace memd {

// An empty table with a column for each key.
v1::Table NewTable(const KeyList& keys);
KeyList KeysOf(const v1::Table& table);
// The codes of a key that `table` has.
const Code* ColumnOf(const v1::Table& table, const Key* key);
size_t RowCount(const v1::Table& table);
Measures MeasuresAt(const v1::Table& table, size_t row);
void SetMeasures(const RowTable& rows, v1::Table& table);

// The text that stands for a name's two reserved codes.
inline absl::string_view ReservedText(Code code) { return code == kFoldedCode ? kFoldedText : kUnknownText; }

// One row for each distinct combination of codes.
class Table {
 public:
  explicit Table(KeyList keys) : keys_(std::move(keys)), rows_(keys_.size()) {}

  // `codes` holds one row after another. The codes of names come from Intern().
  void Add(std::span<const Code> codes, std::span<const Measures> measures);
  Code Intern(absl::string_view name) { return strings_.Intern(name); }

  // Adds the rows of `source`, which has this table's keys and perhaps more: all of them, or the listed ones.
  void Merge(const v1::Table& source);
  void Merge(const v1::Table& source, std::span<const uint32_t> rows);

  v1::Table Export() const;

  const KeyList& keys() const { return keys_; }
  size_t size() const { return rows_.size(); }
  size_t bytes() const { return rows_.bytes() + strings_.bytes(); }
  const Code* codes(size_t row) const { return reinterpret_cast<const Code*>(rows_.key(row)); }
  const Measures& measures(size_t row) const { return rows_.measures(row); }
  absl::string_view name(Code code) const { return code < 0 ? ReservedText(code) : strings_[code]; }

 private:
  KeyList keys_;
  StringPool strings_;
  RowTable rows_;
};

}  // namespace memd
