#include "profile/table/sketches.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "profile/table/table.h"

namespace memd {
namespace {

constexpr size_t kMaxLines = 64;
// The count is then good to about an eighth.
constexpr size_t kKeptHashes = 64;

struct Group {
  uint64_t cost = 0;
  std::vector<uint32_t> rows;
};

// The rows that have a value of `needed`, by their values of up to three `keys`, costliest first.
std::vector<Group> GroupsOf(const v1::Table& table, const KeyList& keys, const Key* needed) {
  const MeasureColumns measures(table);
  const Code* const present = ColumnOf(table, needed);
  std::vector<const Code*> columns;
  for (const Key* key : keys) columns.push_back(ColumnOf(table, key));
  std::map<std::array<Code, 3>, Group> by_codes;
  for (uint32_t row = 0, rows = RowCount(table); row < rows; ++row) {
    if (present[row] < 0) continue;
    std::array<Code, 3> codes{};
    for (size_t k = 0; k < columns.size(); ++k) codes.at(k) = columns[k][row];
    Group& group = by_codes[codes];
    group.cost += measures[row].cost();
    group.rows.push_back(row);
  }
  std::vector<Group> groups;
  for (auto& [codes, group] : by_codes) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), &Group::cost);
  return groups;
}

void FoldRows(const std::vector<uint32_t>& rows, const KeyList& keys, v1::Table& table) {
  for (v1::Table::Column& column : *table.mutable_columns()) {
    if (!Contains(keys, KeyNamed(column.key()))) continue;
    for (const uint32_t row : rows) column.set_codes(static_cast<int>(row), kFoldedCode);
  }
}

}  // namespace

void FoldLines(size_t max_rows, v1::Table& table) {
  const MeasureColumns measures(table);
  std::vector<Group> lines = GroupsOf(table, Keys("line"), KeyNamed("line"));
  const size_t kept_lines = std::min({lines.size(), kMaxLines, 1 + max_rows / 16});
  std::vector<uint32_t> of_cheap_lines;
  for (size_t i = kept_lines; i < lines.size(); ++i)
    of_cheap_lines.insert(of_cheap_lines.end(), lines[i].rows.begin(), lines[i].rows.end());

  // Each line gets rows in proportion to its cost. Among equals the choice is as if at random.
  std::vector<std::pair<uint64_t, uint32_t>> claims;
  for (Group& line : std::span(lines).first(kept_lines)) {
    std::ranges::sort(line.rows, std::greater(),
                      [&](uint32_t row) { return std::pair(measures[row].samples, row * kHashMultiplier); });
    for (size_t rank = 0; rank < line.rows.size(); ++rank) claims.emplace_back(line.cost / (rank + 1), line.rows[rank]);
  }
  std::ranges::stable_sort(claims, std::greater(), [](const auto& claim) { return claim.first; });
  std::vector<uint32_t> surplus;
  for (size_t i = max_rows; i < claims.size(); ++i) surplus.push_back(claims[i].second);
  FoldRows(surplus, Keys("comm,tid,dso,symbol,code,binary"), table);
  FoldRows(of_cheap_lines,
           Keys("cgroup,pod,container,comm,pid,tid,dso,symbol,code,binary,line,line_offset,line_place,symbol_daddr,"
                "binary_daddr"),
           table);
}

void FoldRanges(size_t max_rows, v1::Table& table) {
  const Key* const key = KeyNamed("hot_range");
  const Code* const hashes = ColumnOf(table, key);
  std::vector<uint32_t> surplus;
  size_t kept_rows = 0;
  KeyList by = Keys("pid,dso_daddr,mapping_size");
  std::erase_if(by, [all = KeysOf(table)](const Key* each) { return !Contains(all, each); });
  for (Group& region : GroupsOf(table, by, key)) {
    std::ranges::sort(region.rows, {}, [&](uint32_t row) { return hashes[row]; });
    size_t end = 0;
    for (size_t distinct = 0; end < region.rows.size(); ++end) {
      distinct += end == 0 || hashes[region.rows[end]] != hashes[region.rows[end - 1]] ? 1 : 0;
      if (distinct > kKeptHashes) break;
    }
    if (kept_rows > 0 && kept_rows + end > max_rows) end = 0;
    kept_rows += end;
    surplus.insert(surplus.end(), region.rows.begin() + static_cast<ptrdiff_t>(end), region.rows.end());
  }
  FoldRows(surplus, {key}, table);
}

uint64_t CountRanges(const std::set<uint64_t>& hashes, bool some_are_folded) {
  if (!some_are_folded || hashes.size() < kKeptHashes) return hashes.size();
  const uint64_t last = *std::next(hashes.begin(), kKeptHashes - 1);
  return std::max<uint64_t>(hashes.size(), ((kKeptHashes - 1) << kRangeHashBits) / (last + 1));
}

}  // namespace memd
