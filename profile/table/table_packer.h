// Writes a table as it is kept in memory and on disk: serialized as a `v1::Table`, in a zstd frame.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "profile/table/packed_measures.h"
#include "profile/table/table.h"
#include "profile/table/table_builder.h"

namespace memd {

// Rows are serialized as they come, and then take a tenth of the room. It does not add up those with the same keys.
class TablePacker {
 public:
  explicit TablePacker(KeyList keys) : keys_(std::move(keys)), columns_(keys_.size()) {}

  // `rows` has its keys and perhaps more. If it `continues`, it is the last table, with other rows and perhaps more
  // strings.
  void Append(const Table& rows, bool continues = false);
  void Append(const TableBuilder& sum);

  // Without compression, as TableParser takes it.
  std::string Serialize() const;
  std::string Pack() const;

  const KeyList& keys() const { return keys_; }
  size_t size() const { return rows_; }
  uint64_t kept_samples() const { return kept_samples_; }
  // About the size of Serialize().
  size_t bytes() const;

 private:
  // Replaces codes of the source's names by the table's own. `name_of` gives the text for a code of the source.
  template <typename NameOf>
  void Translate(std::span<Code> codes, NameOf name_of);
  void AppendMeasures(std::span<const Measures> measures);

  KeyList keys_;
  size_t rows_ = 0;
  uint64_t kept_samples_ = 0;
  std::vector<std::string> columns_;  // The varints of each key.
  // The varints of each field, which stays empty as long as all are 0.
  std::array<std::string, std::tuple_size_v<PackedMeasures>> measures_;
  std::string strings_;  // With their tags and lengths.
  int32_t string_count_ = 0;
  std::vector<int32_t> own_codes_;  // By the source's code, counted from the lowest.
};

}  // namespace memd
