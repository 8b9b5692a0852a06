#include "profile/fold.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "profile/sketches.h"
#include "profile/table.h"

namespace memd {
namespace {

// For each string, whether it is one of the costliest workloads.
std::vector<bool> TopWorkloads(const v1::Table& table, const Code* workloads, const std::vector<uint64_t>& row_costs,
                               size_t count) {
  std::vector<uint64_t> costs(table.strings_size());
  for (size_t row = 0; row < row_costs.size(); ++row) {
    if (workloads[row] >= 0) costs[workloads[row]] += row_costs[row];
  }
  std::vector<uint32_t> order = CostliestFirst(costs, count);
  order.resize(std::min(count, order.size()));
  std::vector<bool> top(costs.size());
  for (const uint32_t code : order) top[code] = true;
  return top;
}

// How many of `rows`, from the front, fit in `max_bytes` together with their names.
size_t RowsThatFit(const v1::Table& table, const KeyList& keys, const std::vector<uint32_t>& rows, size_t row_bytes,
                   size_t max_bytes) {
  std::vector<const Code*> names;
  for (const Key* key : keys) {
    if (key->is_name()) names.push_back(ColumnOf(table, key));
  }
  std::vector<bool> paid(table.strings_size());
  size_t bytes = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    bytes += row_bytes;
    for (const Code* codes : names) {
      const Code code = codes[rows[i]];
      if (code < 0 || paid[code]) continue;
      paid[code] = true;
      bytes += table.strings(static_cast<int>(code)).size();
    }
    if (bytes > max_bytes) return i;
  }
  return rows.size();
}

v1::Table Merged(const KeyList& keys, const v1::Table& table) {
  Table merged(keys);
  merged.Merge(table);
  return merged.Export();
}

v1::Table FoldCheapest(v1::Table table, size_t row_bytes, size_t max_bytes, size_t max_workloads) {
  const size_t row_count = RowCount(table);
  const KeyList keys = KeysOf(table);
  const MeasureColumns measures(table);
  std::vector<uint64_t> costs(row_count);
  for (size_t row = 0; row < row_count; ++row) costs[row] = measures[row].cost();
  // What their own rules have kept goes last.
  for (const Key* key : Keys("line,hot_range")) {
    const Code* const codes = Contains(keys, key) ? ColumnOf(table, key) : nullptr;
    for (size_t row = 0; codes != nullptr && row < row_count; ++row) costs[row] += codes[row] >= 0 ? Bit(47) : 0;
  }
  const std::vector<uint32_t> rows = CostliestFirst(costs, max_bytes / row_bytes);
  std::vector<uint8_t> is_kept(row_count);
  for (const uint32_t row : std::span(rows).first(RowsThatFit(table, keys, rows, row_bytes, max_bytes)))
    is_kept[row] = 1;

  for (size_t k = 0; k < keys.size(); ++k) {
    if (keys[k]->is_class()) continue;
    Code* codes = table.mutable_columns(static_cast<int>(k))->mutable_codes()->mutable_data();
    const bool is_workload = SurvivesFolding(keys[k]);
    const std::vector<bool> top = is_workload ? TopWorkloads(table, codes, costs, max_workloads) : std::vector<bool>();
    for (size_t row = 0; row < row_count; ++row) {
      const bool stays = is_kept[row] != 0 || (is_workload && (codes[row] < 0 || top[codes[row]]));
      codes[row] = stays ? codes[row] : kFoldedCode;
    }
  }
  return Merged(keys, table);
}

}  // namespace

std::vector<uint32_t> CostliestFirst(std::span<const uint64_t> costs, size_t count) {
  // Equal costs are common, and are settled as if at random, since the first rows all come from the first CPUs.
  std::vector<std::pair<uint64_t, uint32_t>> ranks(costs.size());
  for (uint32_t i = 0; i < costs.size(); ++i)
    ranks[i] = {std::min(costs[i], LowBits(48)) << 16 | (i * kHashMultiplier) >> 48, i};
  const auto end = ranks.begin() + static_cast<ptrdiff_t>(std::min(count, ranks.size()));
  const auto rank_of = [](const auto& entry) { return entry.first; };
  std::ranges::nth_element(ranks, end, std::greater(), rank_of);
  std::ranges::sort(ranks.begin(), end, std::greater(), rank_of);
  std::vector<uint32_t> order(costs.size());
  std::ranges::transform(ranks, order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

bool SurvivesFolding(const Key* key) { return key->is_class() || key->column == Column::kWorkload; }

bool HasOwnFolding(const KeyList& keys) {
  return Contains(keys, KeyNamed("line")) || Contains(keys, KeyNamed("hot_range"));
}

v1::Table Fold(v1::Table table, size_t max_bytes, size_t max_workloads) {
  const size_t row_count = RowCount(table);
  size_t bytes = table.ByteSizeLong();
  if (row_count == 0 || bytes <= max_bytes) return table;
  for (const std::string& text : table.strings()) bytes -= text.size();
  const size_t row_bytes = bytes / row_count;

  const KeyList keys = KeysOf(table);
  if (HasOwnFolding(keys)) {
    (Contains(keys, KeyNamed("line")) ? FoldLines : FoldRanges)(max_bytes / 2 / row_bytes, table);
    table = Merged(keys, table);
  }
  return FoldCheapest(std::move(table), row_bytes, max_bytes, max_workloads);
}

}  // namespace memd
