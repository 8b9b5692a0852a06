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
void FoldToFit(Table& table, size_t max_bytes, const TableType& type) {
  Fold(table, max_bytes, type.max_workloads);
  constexpr size_t kLeastBytes = 4096;
  for (size_t workloads = type.max_workloads / 2;
       type.share != 0 && workloads > 0 && StoredBytes(table) > 2 * max_bytes + kLeastBytes; workloads /= 2) {
    Fold(table, max_bytes, workloads);
  }
}

// Spares decompressing a table again when it stands in for several.
class Unpacker {
 public:
  explicit Unpacker(const Window& window) : window_(window) {}

  absl::StatusOr<v1::Table> Unpack(const KeyList& keys) {
    const Window::Table* const stored = window_.TableFor(keys);
    if (stored == nullptr) return NewTable(keys);
    if (std::exchange(last_, stored) != stored) {
      const absl::StatusOr<std::string> packed = window_.ReadPacked(*stored);
      bytes_ = packed.ok() ? DecompressTable(*packed) : packed.status();
    }
    absl::StatusOr<v1::Table> table = bytes_.ok() ? ParseTable(*bytes_, KeySet(keys)) : bytes_.status();
    if (stored != &window_.tables.back()) {
      last_ = nullptr;
      bytes_ = absl::UnknownError("");
    }
    if (!table.ok()) return table;
    AddFoldedKeys(keys, *table);
    KeepToLines(keys, *table);
    return table;
  }

 private:
  const Window& window_;
  const Window::Table* last_ = nullptr;
  absl::StatusOr<std::string> bytes_;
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

absl::StatusOr<v1::Table> Window::Unpack(const KeyList& keys) const { return Unpacker(*this).Unpack(keys); }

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
  std::vector<Unpacker> unpackers;
  for (const WindowPtr& window : windows) unpackers.emplace_back(*window);
  const auto sum_of = [&](size_t index) {
    const TableType& type = TableTypes()[index];
    Table sum(type.keys);
    for (size_t i = 0; i < windows.size(); ++i) {
      if (const absl::StatusOr<v1::Table> table = unpackers[i].Unpack(type.keys); table.ok()) {
        sum.Merge(*table);
      } else if (std::ranges::count(unreadable, windows[i]) == 0) {
        unreadable.push_back(windows[i]);
      }
      if (type.share == 0 || sum.bytes() <= std::max(kMaxMergedBytes, 8 * max_bytes)) continue;
      Fold(sum, max_bytes / 2, type.max_workloads);
      sum.DropUnusedNames();
    }
    return sum;
  };
  merged.Pack(sum_of, max_bytes);
  return merged;
}

}  // namespace memd
