#include "daemon/pipeline/counted_table.h"

#include <algorithm>

#include "profile/table/thinning.h"

namespace memd {

bool CountedTable::Read(Cursor& cursor, size_t max_rows, std::vector<uint64_t>& keys,
                        std::vector<Measures>& measures) const {
  keys.clear();
  measures.clear();
  measures.reserve(std::min(max_rows, size()));
  cursor.slot = sums.Read(cursor.slot, max_rows, keys, measures);
  const size_t end = std::min(rows.size(), cursor.row + max_rows - measures.size());
  keys.insert(keys.end(), rows.key(cursor.row), rows.key(end));
  for (; cursor.row < end; ++cursor.row) measures.push_back(rows.measures(cursor.row));
  return !measures.empty();
}

void CountedTable::Thin(size_t max_rows) {
  std::vector<uint64_t> keys;
  std::vector<Measures> measures;
  sums.Read(/*slot=*/0, sums.size(), keys, measures);
  sums = SampleSums(rows.key_words(), /*has_stages=*/true);
  rows.Add(keys, measures);
  memd::Thin(rows, max_rows);
}

}  // namespace memd
