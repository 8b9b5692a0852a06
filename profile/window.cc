#include "profile/window.h"

#include <algorithm>
#include <utility>

#include "profile/fold.h"
#include "profile/ledger.h"
#include "profile/packed_table.h"
#include "profile/table.h"
#include "profile/table_types.h"

namespace memd {
namespace {

// While windows are added up, a table is folded whenever it outgrows this, which bounds the memory that it takes.
constexpr size_t kMaxMergedBytes = size_t{8} << 20;

// Even folded rows take room, one for each class of each workload. Only the first table has to keep them all.
v1::Table FoldToFit(v1::Table table, size_t max_bytes, const TableType& type) {
  table = Fold(std::move(table), max_bytes, type.max_workloads);
  constexpr size_t kLeastBytes = 4096;
  for (size_t workloads = type.max_workloads / 2;
       type.share != 0 && workloads > 0 && table.ByteSizeLong() > 2 * max_bytes + kLeastBytes; workloads /= 2) {
    table = Fold(std::move(table), max_bytes, workloads);
  }
  return table;
}

}  // namespace

bool Window::Contains(const Window& other) const {
  return other.length_seconds <= length_seconds && other.BoundOf(length_seconds) == BoundOf(length_seconds) &&
         other.first_sequence >= first_sequence && other.last_sequence <= last_sequence;
}

size_t Window::packed_bytes() const {
  size_t bytes = 0;
  for (const Table& table : tables) bytes += table.bytes;
  return bytes;
}

absl::StatusOr<std::string> Window::ReadPacked(const Table& table) const {
  return ReadExactly(*body, table.offset, table.bytes);
}

absl::StatusOr<v1::Table> Window::Unpack(const KeyList& keys) const {
  if (tables.empty()) return NewTable(keys);
  const auto found = [&](const Table& table) {
    return Serves(table.keys, keys) ? std::ranges::count_if(keys, [&](const Key* key) { return table.keys.Has(key); })
                                    : 0;
  };
  const absl::StatusOr<std::string> packed = ReadPacked(*std::ranges::max_element(tables, {}, found));
  if (!packed.ok()) return packed.status();
  absl::StatusOr<v1::Table> table = UnpackTable(*packed);
  if (table.ok()) AddFoldedKeys(keys, *table);
  return table;
}

void Window::Pack(absl::FunctionRef<v1::Table(size_t type)> table_of, size_t max_bytes) {
  tables.clear();
  std::string packed;
  size_t available = 0;
  for (size_t i = 0; i < TableTypes().size(); ++i) {
    const TableType& type = TableTypes()[i];
    available += std::min(max_bytes, kMaxTableBytes / 4) * type.share / 100;
    const v1::Table folded = FoldToFit(table_of(i), available, type);
    if (RowCount(folded) == 0) continue;
    const std::string table = PackTable(folded);
    tables.push_back({KeySet(type.keys), packed.size(), table.size()});
    packed += table;
    available -= std::min<size_t>(available, folded.GetCachedSize());
  }
  body = std::make_shared<perf_data::MemoryInput>(std::move(packed));
}

Window MergeWindows(std::span<const WindowPtr> windows, int64_t length_seconds, size_t max_bytes,
                    std::vector<WindowPtr>& unreadable) {
  Window merged = **std::ranges::max_element(windows, {}, &Window::last_sequence);
  merged.length_seconds = length_seconds;
  merged.late = std::ranges::all_of(windows, &Window::late);
  merged.coverage = {};
  merged.parts = 0;
  merged.ledger.Clear();
  for (const WindowPtr& window : windows) {
    if (window->late == merged.late) merged.coverage.Add(window->coverage);
    merged.first_sequence = std::min(merged.first_sequence, window->first_sequence);
    merged.parts += window->parts;
    merged.ledger += window->ledger;
    merged.replay.set_played_ns(std::max(merged.replay.played_ns(), window->replay.played_ns()));
  }
  const auto sum_of = [&](size_t index) {
    const TableType& type = TableTypes()[index];
    Table sum(type.keys);
    for (const WindowPtr& window : windows) {
      if (const absl::StatusOr<v1::Table> table = window->Unpack(type.keys); table.ok()) {
        sum.Merge(*table);
      } else if (std::ranges::count(unreadable, window) == 0) {
        unreadable.push_back(window);
      }
      if (type.share == 0 || sum.bytes() <= std::max(kMaxMergedBytes, 8 * max_bytes)) continue;
      const v1::Table less = Fold(std::exchange(sum, Table(type.keys)).Export(), max_bytes / 2, type.max_workloads);
      sum.Merge(less);
    }
    return sum.Export();
  };
  merged.Pack(sum_of, max_bytes);
  return merged;
}

}  // namespace memd
