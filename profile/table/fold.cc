#include "profile/table/fold.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>
#include <vector>

#include "profile/table/sketches.h"

namespace memd {
namespace {

// The indexes of the `count` greatest of `costs`, in order.
std::vector<uint32_t> Costliest(const std::vector<uint64_t>& costs, size_t count) {
  // Equal costs are common, and are settled as if at random, since the first rows all come from the first CPUs.
  std::vector<std::pair<uint64_t, uint32_t>> ranks(costs.size());
  for (uint32_t i = 0; i < costs.size(); ++i)
    ranks[i] = {std::min(costs[i], LowBits(48)) << 16 | (i * kHashMultiplier) >> 48, i};
  const auto end = ranks.begin() + static_cast<ptrdiff_t>(std::min(count, ranks.size()));
  const auto rank_of = [](const auto& entry) { return entry.first; };
  std::ranges::nth_element(ranks, end, std::greater(), rank_of);
  std::ranges::sort(ranks.begin(), end, std::greater(), rank_of);
  std::vector<uint32_t> order(end - ranks.begin());
  std::transform(ranks.begin(), end, order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

// Without its names, from a few dozen rows.
size_t MeanRowBytes(const Table& table) {
  constexpr auto kSize = google::protobuf::io::CodedOutputStream::VarintSize64;
  size_t bytes = 0;
  size_t rows = 0;
  for (size_t row = 0; row < table.size(); row += 1 + table.size() / 64, ++rows) {
    for (size_t k = 0; k < table.keys().size(); ++k) bytes += kSize(2 * std::max<Code>(table.code(row, k), 0));
    for (const uint64_t value : std::bit_cast<std::array<uint64_t, 8>>(table.measures(row)))
      bytes += value == 0 ? 0 : kSize(value);
  }
  return 1 + bytes / std::max<size_t>(rows, 1);
}

// Adds up rows, and each name once.
class ByteCount {
 public:
  explicit ByteCount(const Table& table) : table_(table), row_bytes_(MeanRowBytes(table)), paid_(table.name_count()) {
    for (size_t k = 0; k < table.keys().size(); ++k) {
      if (table.keys()[k]->is_name()) names_.push_back(k);
    }
  }

  // Returns the sum so far.
  size_t Add(size_t row) {
    for (const size_t k : names_) {
      const Code code = table_.code(row, k);
      if (code >= 0 && std::exchange(paid_[code], 1) == 0) bytes_ += table_.name(code).size() + 2;
    }
    return bytes_ += row_bytes_;
  }

 private:
  const Table& table_;
  const size_t row_bytes_;
  std::vector<size_t> names_;
  std::vector<uint8_t> paid_;
  size_t bytes_ = 0;
};

size_t IndexOf(const Table& table, absl::string_view key) {
  return std::ranges::find(table.keys(), KeyNamed(key)) - table.keys().begin();
}

// Those of the costliest workloads keep that.
std::vector<Table::Keep> LeastToKeep(const Table& table, const std::vector<uint64_t>& row_costs, size_t max_workloads) {
  std::vector<Table::Keep> keeps(table.size(), Table::Keep::kClassAndWorkload);
  const size_t k = IndexOf(table, "workload");
  if (k == table.keys().size()) return keeps;
  std::vector<uint64_t> costs(table.name_count());
  for (size_t row = 0; row < table.size(); ++row) {
    if (const Code code = table.code(row, k); code >= 0) costs[code] += row_costs[row];
  }
  std::vector<uint8_t> is_top(costs.size());
  for (const uint32_t code : Costliest(costs, max_workloads)) is_top[code] = 1;
  for (size_t row = 0; row < table.size(); ++row) {
    if (const Code code = table.code(row, k); code >= 0 && is_top[code] == 0) keeps[row] = Table::Keep::kClass;
  }
  return keeps;
}

// Returns the index of the key that has rules of its own, or the number of keys.
size_t FoldSketches(Table& table, size_t max_rows) {
  for (const auto& [key, fold] : {std::pair("line", &FoldLines), {"hot_range", &FoldRanges}}) {
    const size_t k = IndexOf(table, key);
    if (k == table.keys().size()) continue;
    v1::Table rows = std::exchange(table, Table(table.keys())).Export();
    fold(max_rows, rows);
    table.Merge(rows);
    return k;
  }
  return table.keys().size();
}

}  // namespace

size_t StoredBytes(const Table& table) {
  ByteCount count(table);
  size_t bytes = 0;
  for (size_t row = 0; row < table.size(); ++row) bytes = count.Add(row);
  return bytes;
}

void Fold(Table& table, size_t max_bytes, size_t max_workloads) {
  const size_t max_rows = max_bytes / MeanRowBytes(table);
  if (table.size() <= max_rows && StoredBytes(table) <= max_bytes) return;
  const size_t sketched = FoldSketches(table, max_rows / 2);

  std::vector<uint64_t> costs(table.size());
  for (size_t row = 0; row < table.size(); ++row) costs[row] = table.measures(row).cost();
  std::vector<Table::Keep> keeps = LeastToKeep(table, costs, max_workloads);
  // What their own rules have kept goes last.
  for (size_t row = 0; sketched < table.keys().size() && row < table.size(); ++row)
    costs[row] += table.code(row, sketched) >= 0 ? Bit(47) : 0;
  ByteCount count(table);
  for (const uint32_t row : Costliest(costs, max_rows)) {
    if (count.Add(row) > max_bytes) break;
    keeps[row] = Table::Keep::kAll;
  }
  table.Reduce(keeps);
}

}  // namespace memd
