#include "daemon/pipeline/namer.h"

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "profile/printable.h"
#include "profile/string_pool.h"
#include "profile/table.h"

namespace memd {
namespace {

class Namer {
 public:
  Namer(const Catalog::Snapshot& catalog, Symbolizer& symbolizer) : objects_(*catalog), symbolizer_(symbolizer) {}

  // `packed_at(row)` gives a row's packed keys.
  template <typename PackedAt>
  v1::Table Name(size_t rows, const KeyPacker& packer, PackedAt packed_at) {
    v1::Table table = NewTable(packer.keys());
    for (size_t k = 0; k < packer.keys().size(); ++k) {
      const Key& key = *packer.keys()[k];
      auto& codes = *table.mutable_columns(static_cast<int>(k))->mutable_codes();
      codes.Reserve(static_cast<int>(rows));
      absl::flat_hash_map<uint64_t, Code> known;
      for (size_t row = 0; row < rows; ++row) {
        const uint64_t column = packer.Unpack(packed_at(row), k);
        if (!key.is_name()) {
          codes.AddAlreadyReserved(key.CodeOf(column));
          continue;
        }
        const auto [entry, added] = known.try_emplace(key.field.Get(column));
        if (added) entry->second = CodeOfName(key.kind, entry->first);
        codes.AddAlreadyReserved(entry->second);
      }
    }
    for (const std::string& text : strings_.strings()) table.add_strings(text);
    return table;
  }

 private:
  Code CodeOfName(Key::Kind kind, uint64_t value) {
    const uint64_t id = kind == Key::Kind::kObjectName ? value : location::kObject.Get(value);
    if (id == kNoObject) return kUnknownCode;
    const Object& object = *objects_[id];
    const uint64_t offset = location::kOffset.Get(value);
    const bool has_offset = offset != location::kOffset.mask();
    if (kind == Key::Kind::kSymbol) return has_offset ? CodeOfSymbol(object, offset) : kUnknownCode;
    if (kind == Key::Kind::kLocation && has_offset) {
      return strings_.Intern(absl::StrCat(object.name, "+0x", absl::Hex(offset)));
    }
    return strings_.Intern(object.name);
  }

  Code CodeOfSymbol(const Object& object, uint64_t offset) {
    std::shared_ptr<const SymbolTable>& symbols = symbols_[&object];
    if (symbols == nullptr) symbols = symbolizer_.SymbolsOf(object);
    const absl::string_view name = symbols->Find(offset);
    if (name.empty()) return kUnknownCode;
    const auto [entry, added] = symbol_codes_.try_emplace(name.data());
    if (added) entry->second = strings_.Intern(Printable(name));
    return entry->second;
  }

  const Catalog::Snapshot::element_type& objects_;
  Symbolizer& symbolizer_;
  StringPool strings_;
  absl::flat_hash_map<const Object*, std::shared_ptr<const SymbolTable>> symbols_;
  absl::flat_hash_map<const void*, Code> symbol_codes_;  // By where the name lies in one of `symbols_`.
};

}  // namespace

v1::Table NameRows(const RowTable& rows, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                   Symbolizer& symbolizer) {
  v1::Table table = Namer(catalog, symbolizer).Name(rows.size(), packer, [&](size_t row) { return rows.key(row); });
  SetMeasures(rows, table);
  return table;
}

v1::Table NameSamples(std::span<const uint64_t> packed, const KeyPacker& packer, const Catalog::Snapshot& catalog,
                      Symbolizer& symbolizer) {
  const size_t words = packer.words();
  return Namer(catalog, symbolizer).Name(packed.size() / words, packer, [&](size_t row) {
    return &packed[row * words];
  });
}

}  // namespace memd
