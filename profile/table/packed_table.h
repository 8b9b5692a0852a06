// Reads a table as it is kept in memory and on disk, and as TablePacker writes it.

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "profile/schema/keys.h"
#include "profile/table/packed_measures.h"
#include "profile/table/table.h"

namespace memd {

inline constexpr size_t kMaxTableBytes = size_t{64} << 20;

absl::StatusOr<std::string> DecompressTable(absl::string_view packed);

// One table is much like the last, so it gives each the memory of the last, down to that of every string.
class TableParser {
 public:
  // The bytes may come from anywhere. The table has those of `keys` that they have, and is safe to use and to print.
  // The caller may change it, until the next call.
  absl::StatusOr<Table*> Parse(absl::string_view bytes, KeySet keys);

 private:
  void Clear();
  bool ReadColumn(absl::string_view bytes, KeySet wanted);
  bool ReadMeasures();
  // Checks the codes, and gives the table the strings that they stand for.
  bool Resolve();

  std::vector<absl::string_view> strings_;
  std::array<std::vector<uint64_t>, std::tuple_size_v<PackedMeasures>> measures_;  // By field.
  Table table_;
  std::vector<std::vector<Code>> spare_columns_;
  std::vector<std::string> spare_strings_;
};

}  // namespace memd
