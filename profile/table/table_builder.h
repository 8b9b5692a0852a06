// Adds up tables: one row for each distinct combination of codes.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/string_pool.h"
#include "profile/schema/keys.h"
#include "profile/table/row_table.h"
#include "profile/table/table.h"

namespace memd {

class TableBuilder {
 public:
  explicit TableBuilder(KeyList keys);

  // A code for each key. Those of names come from Intern().
  void Add(std::span<const Code> codes, const Measures& measures);
  Code Intern(absl::string_view name) { return strings_.Intern(name); }
  // Adds the rows of `source`, which has this table's keys and perhaps more: all of them, or the listed ones.
  void Merge(const Table& source);
  void Merge(const Table& source, std::span<const uint32_t> rows);

  // Thins it out until it would take at most `max_bytes` when serialized, and returns what it would take.
  size_t ThinToFit(size_t max_bytes);
  // About what it takes when serialized.
  size_t StoredBytes() const;
  void DropUnusedNames() { Merge(std::exchange(*this, TableBuilder(keys_)).Build()); }

  Table Build() const;

  const KeyList& keys() const { return keys_; }
  size_t size() const { return rows_.size(); }
  size_t bytes() const { return rows_.bytes() + strings_.bytes(); }
  Code code(size_t row, size_t key_index) const {
    const auto& [word, field] = places_[key_index];
    return static_cast<Code>(field.Get(rows_.key(row)[word]) + kFoldedCode);
  }
  Measures measures(size_t row) const { return rows_.measures(row); }
  void Prefetch(size_t row) const { rows_.Prefetch(row); }
  absl::string_view NameOf(Code code) const { return code < 0 ? ReservedText(code) : strings_[code]; }

 private:
  // Codes are packed into few words, counted from the lowest that there is.
  struct Place {
    size_t word;
    BitField field;

    uint64_t Put(Code code) const { return field.Put(static_cast<uint64_t>(code) - kFoldedCode); }
  };

  // Of the names that are in use.
  size_t NameBytes() const;
  static std::vector<Place> PlacesOf(const KeyList& keys);

  KeyList keys_;
  std::vector<Place> places_;
  size_t words_;
  StringPool strings_;
  RowTable rows_;
  bool has_unused_names_ = false;
};

}  // namespace memd
