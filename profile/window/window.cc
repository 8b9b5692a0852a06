#include "profile/window/window.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status_macros.h"
#include "profile/schema/ledger.h"
#include "profile/table/fold.h"
#include "profile/table/packed_table.h"
#include "profile/table/table.h"
#include "profile/window/roles.h"

namespace memd {
namespace {

// While windows are added up, a table is folded whenever it outgrows this, which bounds the memory that it takes.
constexpr size_t kMaxMergedBytes = size_t{8} << 20;
// Of unpacked detail, at 400 bytes each.
constexpr size_t kMaxKeptRows = 40'000;

// Even folded rows take room, one for each class of each workload. Only the first table has to keep them all.
void FoldToFit(Table& table, size_t max_bytes, const TableType& type) {
  Fold(table, max_bytes, type.max_workloads);
  constexpr size_t kLeastBytes = 4096;
  for (size_t workloads = type.max_workloads / 2;
       type.share != 0 && workloads > 0 && StoredBytes(table) > 2 * max_bytes + kLeastBytes; workloads /= 2) {
    Fold(table, max_bytes, workloads);
  }
}

bool IsDetail(const Window::Table& table) {
  return std::ranges::all_of(DetailKeys(), [&](const Key* key) { return table.keys.Has(key); });
}

// The detail of seconds as one table, if it is small enough to stay one. Making a table of each type costs far more.
std::optional<v1::Table> JoinDetail(std::span<const WindowPtr> windows, size_t max_bytes) {
  size_t packed_bytes = 0;
  for (const WindowPtr& window : windows) {
    if (window->length_seconds != 1 || !(window->tables.empty() || IsDetail(window->tables.back()))) return {};
    packed_bytes += window->tables.empty() ? 0 : window->tables.back().bytes;
  }
  if (windows.size() == 1 || packed_bytes > max_bytes / 2) return {};
  Table sum(DetailKeys());
  for (const WindowPtr& window : windows) {
    const absl::StatusOr<v1::Table> rows = window->Unpack(DetailKeys());
    if (!rows.ok() || sum.size() + RowCount(*rows) > kMaxKeptRows / 2) return {};
    sum.Merge(*rows);
  }
  return sum.Export();
}

// Adds a window to the sum of each type in turn. Its table of detail stands in for most, and if it has few rows is
// unpacked only once.
class Addend {
 public:
  Addend(const Window& window, size_t max_kept_rows) : window_(window), max_kept_rows_(max_kept_rows) {}

  bool AddTo(Table& sum) {
    const Window::Table* const stored = window_.TableFor(sum.keys());
    const bool is_detail = stored != nullptr && IsDetail(*stored);
    if (is_detail && is_small_ && !detail_.ok()) detail_ = window_.Unpack(DetailKeys());
    if (is_detail && detail_.ok()) {
      AddFoldedKeys(sum.keys(), *detail_);
      KeepToLines(sum.keys(), *detail_);  // That type is the last.
      sum.Merge(*detail_);
      return true;
    }
    const absl::StatusOr<v1::Table> rows = window_.Unpack(sum.keys());
    if (!rows.ok()) return false;
    is_small_ = is_detail && RowCount(*rows) <= max_kept_rows_;
    sum.Merge(*rows);
    return true;
  }

 private:
  const Window& window_;
  const size_t max_kept_rows_;
  bool is_small_ = false;
  absl::StatusOr<v1::Table> detail_;
};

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

const Window::Table* Window::TableFor(const KeyList& keys) const {
  const Table* best = nullptr;
  ptrdiff_t most_found = -1;
  for (const Table& table : tables) {
    const auto has = [&](const Key* key) { return table.keys.Has(key); };
    const ptrdiff_t found = Serves(table.keys, keys) ? std::ranges::count_if(keys, has) : 0;
    if (found > most_found) std::tie(best, most_found) = std::pair(&table, found);
  }
  return best;
}

absl::StatusOr<v1::Table> Window::Unpack(const KeyList& keys) const {
  const Table* const stored = TableFor(keys);
  if (stored == nullptr) return NewTable(keys);
  absl::StatusOr<std::string> bytes = ReadPacked(*stored);
  if (bytes.ok()) bytes = DecompressTable(*bytes);
  absl::StatusOr<v1::Table> table = bytes.ok() ? ParseTable(*bytes, KeySet(keys)) : bytes.status();
  RETURN_IF_ERROR(table.status());
  AddFoldedKeys(keys, *table);
  KeepToLines(keys, *table);
  return table;
}

void Window::Pack(absl::FunctionRef<memd::Table(size_t type)> table_of, size_t max_bytes, const v1::Table* detail) {
  tables.clear();
  std::string packed;
  size_t available = 0;
  const auto add = [&](const v1::Table& rows) {
    if (RowCount(rows) == 0) return;
    const std::string table = PackTable(rows);
    tables.push_back({KeySet(KeysOf(rows)), packed.size(), table.size()});
    packed += table;
    available -= std::min<size_t>(available, rows.GetCachedSize());
  };
  for (size_t i = 0; i < (detail == nullptr ? TableTypes().size() : kTotalsTables); ++i) {
    available += std::min(max_bytes, kMaxTableBytes / 4) * TableTypes()[i].share / 100;
    memd::Table table = table_of(i);
    FoldToFit(table, available, TableTypes()[i]);
    add(table.Export());
  }
  if (detail != nullptr) add(*detail);
  body = std::make_shared<MemoryInput>(std::move(packed));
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
  std::vector<Addend> addends;
  for (const WindowPtr& window : windows) addends.emplace_back(*window, kMaxKeptRows / windows.size());
  const auto sum_of = [&](size_t index) {
    const TableType& type = TableTypes()[index];
    Table sum(type.keys);
    for (size_t i = 0; i < windows.size(); ++i) {
      if (!addends[i].AddTo(sum) && std::ranges::count(unreadable, windows[i]) == 0) unreadable.push_back(windows[i]);
      if (type.share == 0 || sum.bytes() <= std::max(kMaxMergedBytes, 8 * max_bytes)) continue;
      Fold(sum, max_bytes / 2, type.max_workloads);
      sum.DropUnusedNames();
    }
    return sum;
  };
  const std::optional<v1::Table> detail = JoinDetail(windows, max_bytes);
  merged.Pack(sum_of, max_bytes, detail ? &*detail : nullptr);
  return merged;
}

}  // namespace memd
