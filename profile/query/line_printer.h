// Prints a table's rows as lines of text, at a few nanoseconds a value.

#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "profile/schema/keys.h"
#include "profile/table/table.h"

namespace memd {

class LinePrinter {
 public:
  struct Options {
    bool demangles;
    // Otherwise each value is as it is, and ends in a line feed.
    bool as_csv;
  };

  // `table` has `keys`, and must outlive it.
  LinePrinter(const Table& table, const KeyList& keys, Options options);

  // Call it first, and whenever the table has other rows or more strings.
  void Reread();
  // Valid until the next call.
  absl::string_view Print(size_t row);

 private:
  struct Column {
    const Key* key;
    const Code* codes = nullptr;
    // What has been printed already, with its separator: by code counted from the lowest, or for large codes by code.
    std::vector<absl::string_view> texts = {};
    absl::flat_hash_map<Code, absl::string_view> sparse_texts = {};
  };

  absl::string_view Remember(const Key& key, Code code);

  const Table& table_;
  const Options options_;
  std::vector<Column> columns_;
  std::deque<std::string> texts_;
  // The codes of a few rows, row by row. Reading so many columns side by side would miss the cache.
  std::vector<Code> block_;
  size_t block_start_ = ~size_t{0};
  std::vector<char> line_;
};

}  // namespace memd
