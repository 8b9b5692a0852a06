#include "profile/table/packed_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/hot.h"
#include "base/printable.h"
#include "profile/table/table.h"

namespace memd {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Real tables shrink about three times, and have up to a few hundred thousand rows.
constexpr size_t kMaxGrowth = 1000, kUncheckedBytes = size_t{64} << 10;
constexpr size_t kMaxRows = size_t{4} << 20;

absl::Status Damaged() { return absl::DataLossError("a table is damaged"); }

CodedInputStream Reading(absl::string_view bytes) {
  return CodedInputStream(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size()));
}

// Gives `take` the number and the contents of each field that has a length. Returns false if either is wrong.
template <typename Take>
bool ForEachField(absl::string_view message, Take take) {
  CodedInputStream in = Reading(message);
  for (uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
    int size = 0;
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&in, tag)) return false;
    } else if (!in.ReadVarintSizeAsInt(&size) || !in.Skip(size) ||
               !take(WireFormatLite::GetTagFieldNumber(tag), message.substr(in.CurrentPosition() - size, size))) {
      return false;
    }
  }
  return in.ConsumedEntireMessage();
}

// Nearly all of a query's time would go to protobuf's own loop, which grows the field for each number.
template <typename Number, typename Convert>
bool ReadVarints(absl::string_view bytes, google::protobuf::RepeatedField<Number>& field, Convert convert) {
  if (bytes.empty()) return true;
  if (static_cast<int8_t>(bytes.back()) < 0) return false;
  uint32_t count = 0;
  for (const char byte : bytes) count += static_cast<int8_t>(byte) >= 0 ? 1 : 0;
  if (size_t{count} + field.size() > kMaxRows) return false;
  field.Reserve(field.size() + static_cast<int>(count));
  Number* out = field.AddNAlreadyReserved(static_cast<int>(count));
  if (count == bytes.size()) {
    for (size_t i = 0; i < bytes.size(); ++i) out[i] = convert(static_cast<uint8_t>(bytes[i]));
    return true;
  }
  // Lengths vary at random, so this does not branch on them.
  uint64_t value = 0;
  uint64_t shift = 0;
  for (const char byte : bytes) {
    value |= static_cast<uint64_t>(byte & 0x7F) << (shift & 63);
    *out = convert(value);
    const auto goes_on = static_cast<uint64_t>(static_cast<int64_t>(static_cast<int8_t>(byte)) >> 7);
    out += goes_on + 1;
    value &= goes_on;
    shift = (shift + 7) & goes_on;
  }
  return true;
}

bool ReadColumn(absl::string_view bytes, KeySet wanted, KeySet& seen, v1::Table& table) {
  const Key* key = nullptr;
  absl::string_view codes;
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::Column::kKeyFieldNumber) key = KeyOrNull(field);
    if (number == v1::Table::Column::kCodesFieldNumber) codes = field;
    return true;
  });
  if (key == nullptr || !wanted.Has(key)) return is_sound;
  if (seen.Has(key)) return false;
  seen.Add(key);
  v1::Table::Column& column = *table.add_columns();
  column.set_key(std::string(key->name));
  return is_sound &&
         ReadVarints(codes, *column.mutable_codes(), [](uint64_t n) { return WireFormatLite::ZigZagDecode64(n); });
}

// Checks the codes, and gives the table the strings that they stand for.
bool Resolve(const std::vector<absl::string_view>& strings, v1::Table& table) {
  std::vector<Code> own_codes(strings.size(), kUnknownCode);
  for (v1::Table::Column& column : *table.mutable_columns()) {
    const Key& key = *KeyNamed(column.key());
    if (column.codes_size() != table.samples_size()) return false;
    if (!key.is_name() && key.field.bits == 64) continue;
    const auto count = static_cast<uint64_t>((key.is_name() ? std::ssize(strings) - 1 : key.MaxCode()) - kFoldedCode);
    bool is_wrong = false;
    for (const Code code : column.codes()) is_wrong |= static_cast<uint64_t>(code) - kFoldedCode > count;
    if (is_wrong) return false;
    if (!key.is_name()) continue;
    for (Code& code : *column.mutable_codes()) {
      if (code < 0) continue;
      if (own_codes[code] < 0) {
        own_codes[code] = table.strings_size();
        MakePrintable(table.add_strings()->assign(strings[code].data(), strings[code].size()));
      }
      code = own_codes[code];
    }
  }
  return true;
}

}  // namespace

std::string PackTable(const v1::Table& table) {
  const std::string bytes = table.SerializeAsString();
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size()));
  return packed;
}

absl::StatusOr<std::string> DecompressTable(absl::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());  // Errors are huge.
  if (size > std::min(kMaxTableBytes, kUncheckedBytes + kMaxGrowth * packed.size())) return Damaged();
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, packed.data(), packed.size()) != size) return Damaged();
  return bytes;
}

MEMD_HOT absl::StatusOr<v1::Table> ParseTable(absl::string_view bytes, KeySet keys) {
  v1::Table table;
  const std::array measures = MeasureFields(table);
  std::vector<absl::string_view> strings;
  KeySet seen;
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::kColumnsFieldNumber) return ReadColumn(field, keys, seen, table);
    if (number == v1::Table::kStringsFieldNumber) strings.push_back(field);
    if (strings.size() > kMaxRows) return false;
    const auto index = static_cast<size_t>(number - v1::Table::kSamplesFieldNumber);
    return index >= measures.size() || ReadVarints(field, *measures[index], std::identity());
  });
  const auto fits = [&](const auto* field) { return field->empty() || field->size() == table.samples_size(); };
  if (!is_sound || !std::ranges::all_of(measures, fits) || !Resolve(strings, table)) return Damaged();
  return table;
}

}  // namespace memd
