#include "daemon/pipeline/namer.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "profile/fold.h"
#include "profile/table.h"

namespace memd {
namespace {

class Namer {
 public:
  Namer(const Catalog::Snapshot& catalog, Symbolizer& symbolizer) : objects_(*catalog), symbolizer_(symbolizer) {}
  Namer(const Namer&) = delete;
  ~Namer() { symbolizer_.EndRound(); }

  // `packed_at(row)` gives a row's packed keys.
  template <typename PackedAt>
  v1::Table Name(size_t rows, const KeyPacker& packer, const KeyList& keys, PackedAt packed_at) {
    v1::Table table = NewTable(keys);
    std::vector<Code*> columns;
    for (v1::Table::Column& column : *table.mutable_columns()) {
      column.mutable_codes()->Reserve(static_cast<int>(rows));
      columns.push_back(column.mutable_codes()->AddNAlreadyReserved(static_cast<int>(rows)));
    }
    const Key* const pid_key = KeyNamed("pid");
    const KeyPacker::Part* const pids = Contains(keys, pid_key) ? &packer.PartOf(pid_key) : nullptr;
    // A few rows at a time, so that they stay in the cache from one key to the next.
    constexpr size_t kStep = 256;
    std::vector<absl::flat_hash_map<uint64_t, Code>> known(keys.size());
    for (size_t first = 0; first < rows; first += kStep) {
      for (size_t k = 0; k < keys.size(); ++k) {
        const Key key = *keys[k];
        const KeyPacker::Part part = packer.PartOf(keys[k]);
        for (size_t row = first, end = std::min(first + kStep, rows); row < end; ++row) {
          const uint64_t column = part.Unpack(packed_at(row));
          if (!key.is_name()) {
            columns[k][row] = key.CodeOf(column);
            continue;
          }
          const auto [entry, added] = known[k].try_emplace(key.field.Get(column));
          if (added) entry->second = LookUp(key.kind, entry->first, pids == nullptr ? 0 : pids->Unpack(packed_at(row)));
          columns[k][row] = entry->second;
        }
      }
    }
    table.mutable_strings()->Swap(&strings_);
    return table;
  }

 private:
  // The same text may come twice; whoever adds up the rows sees to that.
  Code Add(std::string text) {
    if (text.empty()) return kUnknownCode;
    strings_.Add(std::move(text));
    return strings_.size() - 1;
  }

  // `pid` is that of a sample there, or 0.
  Code LookUp(Key::Kind kind, uint64_t value, uint32_t pid) {
    using enum Key::Kind;
    const uint64_t id = kind < kSymbol ? value : location::kObject.Get(value);
    if (id == kNoObject) return kUnknownCode;
    const Object& object = *objects_[id];
    const uint64_t offset = location::kOffset.Get(value);
    const bool has_offset = offset != location::kOffset.mask();
    switch (kind) {
      case kPod:
        return Add(object.pod);
      case kContainer:
        return Add(object.container);
      case kMemoryKind:
        return Add(std::string(object.memory_kind));
      case kBinary:
        return Add(object.file ? object.file->Identity() : "");
      case kSymbol:
        return has_offset ? CodeOfSymbol(object, offset, pid) : kUnknownCode;
      case kLocation:
        return Add(has_offset ? absl::StrCat(object.name, "+0x", absl::Hex(offset)) : object.name);
      default:
        return Add(object.name);
    }
  }

  Code CodeOfSymbol(const Object& object, uint64_t offset, uint32_t pid) {
    const auto [handle, is_new] = handles_.try_emplace(&object);
    if (is_new) handle->second = symbolizer_.Open(object);
    const absl::string_view name = symbolizer_.NameAt(handle->second, object, offset, pid);
    if (const auto known = symbol_codes_.find(name); known != symbol_codes_.end()) return known->second;
    const Code code = Add(std::string(name));
    if (code >= 0) symbol_codes_.emplace(strings_[static_cast<int>(code)], code);
    return code;
  }

  const Catalog::Snapshot::element_type& objects_;
  Symbolizer& symbolizer_;
  google::protobuf::RepeatedPtrField<std::string> strings_;  // They never move.
  absl::flat_hash_map<const Object*, Symbolizer::Handle> handles_;
  absl::flat_hash_map<absl::string_view, Code> symbol_codes_;
};

v1::Table NameBy(const KeyList& keys, const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                 Symbolizer& symbolizer) {
  v1::Table table =
      Namer(catalog, symbolizer).Name(rows.size(), packer, keys, [&](size_t row) { return rows.key(row); });
  SetMeasures(rows, table);
  return table;
}

}  // namespace

v1::Table NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                   Symbolizer& symbolizer) {
  return NameBy(packer.keys(), rows, packer, catalog, symbolizer);
}

std::pair<v1::Table, v1::Table> NameCostliestRows(const RowTable& rows, size_t max_rows, const KeyPacker& packer,
                                                  const Catalog::Snapshot& catalog, Symbolizer& symbolizer) {
  KeyList surviving = packer.keys();
  std::erase_if(surviving, std::not_fn(SurvivesFolding));
  if (rows.size() <= max_rows) return {NameRows(rows, packer, catalog, symbolizer), NewTable(surviving)};

  std::vector<uint64_t> costs(rows.size());
  for (size_t row = 0; row < rows.size(); ++row) costs[row] = rows.measures(row).cost();
  const std::vector<uint32_t> order = CostliestFirst(costs, max_rows);
  std::vector<uint8_t> is_kept(rows.size());
  for (const uint32_t row : std::span(order).first(max_rows)) is_kept[row] = 1;

  const std::vector<uint64_t> mask = packer.MaskOf(surviving);
  RowTable kept(mask.size());
  RowTable folded(mask.size());
  std::vector<uint64_t> key(mask.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t i = 0; i < key.size(); ++i) key[i] = rows.key(row)[i] & (is_kept[row] != 0 ? ~uint64_t{0} : mask[i]);
    (is_kept[row] != 0 ? kept : folded).Add(key, {&rows.measures(row), 1});
  }
  return {NameRows(kept, packer, catalog, symbolizer), NameBy(surviving, folded, packer, catalog, symbolizer)};
}

v1::Table NameSamples(std::span<const uint64_t> packed, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                      Symbolizer& symbolizer) {
  const size_t words = packer.words();
  return Namer(catalog, symbolizer).Name(packed.size() / words, packer, packer.keys(), [&](size_t row) {
    return &packed[row * words];
  });
}

}  // namespace memd
