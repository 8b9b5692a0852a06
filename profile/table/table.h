// Rows of named keys and their measures. `v1::Table` is the form in which they travel and are kept; `Table` is the
// form in which they are added up.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/string_pool.h"
#include "profile/schema/keys.h"
#include "profile/schema/measures.h"
#include "profile/table/row_table.h"
#include "proto/window.pb.h"

namespace memd {

// An empty table with a column for each key.
v1::Table NewTable(const KeyList& keys);
KeyList KeysOf(const v1::Table& table);
// The codes of a key that `table` has.
const Code* ColumnOf(const v1::Table& table, const Key* key);
size_t RowCount(const v1::Table& table);
void SetMeasures(const RowTable& rows, size_t first, size_t count, v1::Table& table);
// In the order of the members of Measures.
std::array<const google::protobuf::RepeatedField<uint64_t>*, 8> MeasureFields(const v1::Table& table);
std::array<google::protobuf::RepeatedField<uint64_t>*, 8> MeasureFields(v1::Table& table);
// Both have the same keys in the same order, unless `table` is empty.
void Append(v1::Table rows, v1::Table& table);
// Gives `table` a column of folded detail for each of `keys` that it lacks.
void AddFoldedKeys(const KeyList& keys, v1::Table& table);

// The measures of a table's rows.
class MeasureColumns {
 public:
  explicit MeasureColumns(const v1::Table& table);

  Measures operator[](size_t row) const {
    const auto at = [&](size_t i) { return columns_[i].first[row & columns_[i].row_mask]; };
    return {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
  }

 private:
  struct Values {
    const uint64_t* first;
    size_t row_mask;  // 0 for a measure that was left empty.
  };

  std::array<Values, 8> columns_{};
};

// The text that stands for a name's two reserved codes.
inline absl::string_view ReservedText(Code code) { return code == kFoldedCode ? kFoldedText : kUnknownText; }

// One row for each distinct combination of codes.
class Table {
 public:
  explicit Table(KeyList keys);

  // A code for each key. Those of names come from Intern().
  void Add(std::span<const Code> codes, const Measures& measures);
  Code Intern(absl::string_view name) { return strings_.Intern(name); }

  // Adds the rows of `source`, which has this table's keys and perhaps more: all of them, or the listed ones.
  void Merge(const v1::Table& source);
  void Merge(const v1::Table& source, std::span<const uint32_t> rows);

  // Folds each row's other keys, and adds up the rows that are then alike.
  enum class Keep : uint8_t { kAll, kClassAndWorkload, kClass };
  void Reduce(std::span<const Keep> keeps);
  void DropUnusedNames() { Merge(std::exchange(*this, Table(keys_)).Export()); }

  v1::Table Export() const;

  const KeyList& keys() const { return keys_; }
  size_t size() const { return rows_.size(); }
  size_t name_count() const { return strings_.size(); }
  size_t bytes() const { return rows_.bytes() + strings_.bytes(); }
  Code code(size_t row, size_t key_index) const {
    const auto& [word, field] = places_[key_index];
    return static_cast<Code>(field.Get(rows_.key(row)[word]) + kFoldedCode);
  }
  const Measures& measures(size_t row) const { return rows_.measures(row); }
  absl::string_view name(Code code) const { return code < 0 ? ReservedText(code) : strings_[code]; }

 private:
  // Codes are packed into few words, counted from the lowest that there is.
  struct Place {
    size_t word;
    BitField field;

    uint64_t Put(Code code) const { return field.Put(static_cast<uint64_t>(code) - kFoldedCode); }
  };

  static std::vector<Place> PlacesOf(const KeyList& keys);

  KeyList keys_;
  std::vector<Place> places_;
  size_t words_;
  StringPool strings_;
  RowTable rows_;
};

}  // namespace memd
