// One table of a tally, whose keys are still ids and offsets.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "daemon/pipeline/sample_sums.h"
#include "profile/table/row_table.h"

namespace memd {

// Samples go to `sums` if that accepts them, and else to `rows`. So a key may come more than once.
struct CountedTable {
  // How far a reader has got.
  struct Cursor {
    size_t slot = 0;
    size_t row = 0;
  };

  explicit CountedTable(size_t key_words, bool has_extra_sums = true)
      : sums(key_words, has_extra_sums), rows(key_words, has_extra_sums) {}

  size_t size() const { return sums.size() + rows.size(); }
  size_t bytes() const { return sums.bytes() + rows.bytes(); }

  // Replaces `keys` and `measures` with those of the next rows. Returns false if there were none left.
  bool Read(Cursor& cursor, size_t max_rows, std::vector<uint64_t>& keys, std::vector<Measures>& measures) const;
  // Keeps about `max_rows`. It must have extra sums.
  void Thin(size_t max_rows);

  SampleSums sums;
  RowTable rows;
};

}  // namespace memd
