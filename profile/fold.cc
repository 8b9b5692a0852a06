#include "profile/fold.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "profile/table.h"

namespace memd {
namespace {

// Samples count too, because some have no latency.
uint64_t Cost(const v1::Table& table, uint32_t row) {
  return (table.weight().empty() ? 0 : table.weight(static_cast<int>(row))) + table.samples(static_cast<int>(row));
}

std::vector<uint32_t> ByFallingCost(size_t count, const std::function<uint64_t(uint32_t)>& cost) {
  std::vector<std::pair<uint64_t, uint32_t>> costs(count);
  for (uint32_t i = 0; i < count; ++i) costs[i] = {~cost(i), i};
  std::ranges::sort(costs);
  std::vector<uint32_t> order(count);
  std::ranges::transform(costs, order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

// For each string, whether it is one of the costliest workloads.
std::vector<bool> TopWorkloads(const v1::Table& table, const Code* workloads, size_t count) {
  std::vector<uint64_t> costs(table.strings_size());
  for (uint32_t row = 0; row < RowCount(table); ++row) {
    if (workloads[row] >= 0) costs[workloads[row]] += Cost(table, row);
  }
  std::vector<uint32_t> order = ByFallingCost(costs.size(), [&](uint32_t code) { return costs[code]; });
  order.resize(std::min(count, order.size()));
  std::vector<bool> top(costs.size());
  for (const uint32_t code : order) top[code] = true;
  return top;
}

// How many of `rows`, from the front, fit in `max_bytes` together with their names.
size_t RowsThatFit(const v1::Table& table, const KeyList& keys, const std::vector<uint32_t>& rows, size_t max_bytes) {
  size_t string_bytes = 0;
  for (const std::string& text : table.strings()) string_bytes += text.size();
  const size_t row_bytes = (table.ByteSizeLong() - string_bytes) / rows.size();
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

}  // namespace

v1::Table Fold(v1::Table table, size_t max_bytes, size_t max_workloads) {
  if (RowCount(table) == 0 || table.ByteSizeLong() <= max_bytes) return table;
  const KeyList keys = KeysOf(table);
  const std::vector<uint32_t> rows = ByFallingCost(RowCount(table), [&](uint32_t row) { return Cost(table, row); });
  const std::span<const uint32_t> folded = std::span(rows).subspan(RowsThatFit(table, keys, rows, max_bytes));

  for (size_t k = 0; k < keys.size(); ++k) {
    if (keys[k]->is_class()) continue;
    Code* codes = table.mutable_columns(static_cast<int>(k))->mutable_codes()->mutable_data();
    const bool is_workload = keys[k] == KeyNamed("workload");
    const std::vector<bool> kept = is_workload ? TopWorkloads(table, codes, max_workloads) : std::vector<bool>();
    for (const uint32_t row : folded) {
      if (!is_workload || (codes[row] >= 0 && !kept[codes[row]])) codes[row] = kFoldedCode;
    }
  }
  Table merged(keys);
  merged.Merge(table, rows);
  return merged.Export();
}

}  // namespace memd
