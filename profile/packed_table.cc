#include "profile/packed_table.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "profile/printable.h"
#include "profile/table.h"

namespace memd {
namespace {

bool HasCodesInRange(const v1::Table::Column& column, const Key& key, const v1::Table& table) {
  if (column.codes().empty() || (!key.is_name() && key.field.bits == 64)) return true;
  const auto [least, most] = std::ranges::minmax(column.codes());
  return least >= kFoldedCode && most <= (key.is_name() ? table.strings_size() - 1 : key.MaxCode());
}

bool MakeSafe(v1::Table& table) {
  auto& columns = *table.mutable_columns();
  const int rows = table.samples_size();
  KeySet seen;
  for (auto column = columns.begin(); column != columns.end();) {
    const Key* key = KeyOrNull(column->key());
    if (key == nullptr) {
      column = columns.erase(column);
      continue;
    }
    if (seen.Has(key) || column->codes_size() != rows || !HasCodesInRange(*column, *key, table)) return false;
    seen.Add(key);
    ++column;
  }
  for (std::string& text : *table.mutable_strings()) MakePrintable(text);
  return std::ranges::all_of(MeasureFields(table),
                             [&](const auto* field) { return field->empty() || field->size() == rows; });
}

}  // namespace

std::string PackTable(const v1::Table& table) {
  const std::string bytes = table.SerializeAsString();
  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size()));
  return packed;
}

absl::StatusOr<v1::Table> UnpackTable(absl::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());  // Errors are huge.
  std::string bytes(size <= kMaxTableBytes ? size : 0, '\0');
  v1::Table table;
  if (size > kMaxTableBytes || ZSTD_decompress(bytes.data(), size, packed.data(), packed.size()) != size ||
      !table.ParseFromString(bytes) || !MakeSafe(table)) {
    return absl::DataLossError("a table is damaged");
  }
  return table;
}

}  // namespace memd
