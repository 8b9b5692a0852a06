#include "profile/table/packed_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "base/hot.h"
#include "base/printable.h"
#include "profile/table/packed_measures.h"

namespace memd {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// Real tables shrink about three times, and have up to a few hundred thousand rows.
constexpr size_t kMaxGrowth = 1000, kUncheckedBytes = size_t{64} << 10;
constexpr size_t kMaxRows = size_t{4} << 20;
constexpr size_t kMaxVarintBytes = 10;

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

// Protobuf's own loops, which grow a field for each number, would take nearly all of a query's time.
template <typename Number, typename Convert>
bool ReadVarints(absl::string_view bytes, std::vector<Number>& numbers, Convert convert) {
  if (bytes.empty()) return true;
  if (static_cast<int8_t>(bytes.back()) < 0) return false;
  uint32_t count = 0;
  for (const char byte : bytes) count += static_cast<int8_t>(byte) >= 0 ? 1 : 0;
  if (size_t{count} + numbers.size() > kMaxRows) return false;
  numbers.resize(numbers.size() + count);
  Number* out = &*(numbers.end() - count);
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

void WriteField(int number, absl::string_view bytes, std::string& out) {
  std::array<uint8_t, 2 * kMaxVarintBytes> head{};
  uint8_t* end = WireFormatLite::WriteTagToArray(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(bytes.size(), end);
  out.append(head.data(), end).append(bytes.data(), bytes.size());
}

// Writes the numbers of one packed field after another.
class VarintWriter {
 public:
  explicit VarintWriter(size_t rows)
      : rows_(rows), buffer_(std::make_unique_for_overwrite<uint8_t[]>(rows * kMaxVarintBytes)) {}

  // Valid until the next call.
  template <typename NumberAt>
  absl::string_view Write(NumberAt number_at) {
    uint8_t* end = buffer_.get();
    const size_t rows = rows_;
    uint64_t any = 0;
    for (size_t row = 0; row < rows; ++row) {
      const uint64_t number = number_at(row);
      any |= number;
      end[row] = static_cast<uint8_t>(number);
    }
    // In most columns every number takes one byte, and is then written already.
    if (any < 0x80) return {reinterpret_cast<const char*>(end), rows};
    for (size_t row = 0; row < rows; ++row) end = CodedOutputStream::WriteVarint64ToArray(number_at(row), end);
    return {reinterpret_cast<const char*>(buffer_.get()), static_cast<size_t>(end - buffer_.get())};
  }

 private:
  const size_t rows_;
  const std::unique_ptr<uint8_t[]> buffer_;
};

MEMD_HOT std::string Serialize(const Table& table) {
  std::string bytes;
  VarintWriter varints(table.size());
  for (size_t k = 0; k < table.keys.size(); ++k) {
    std::string column;
    WriteField(v1::Table::Column::kKeyFieldNumber, table.keys[k]->name, column);
    const Code* const codes = table.columns[k].data();
    WriteField(v1::Table::Column::kCodesFieldNumber,
               varints.Write([codes](size_t row) { return WireFormatLite::ZigZagEncode64(codes[row]); }), column);
    WriteField(v1::Table::kColumnsFieldNumber, column, bytes);
  }
  for (const std::string& text : table.strings) WriteField(v1::Table::kStringsFieldNumber, text, bytes);

  const size_t rows = table.size();
  // Field by field.
  const auto numbers = std::make_unique_for_overwrite<uint64_t[]>(std::tuple_size_v<PackedMeasures> * rows);
  PackedMeasures any{1};  // `samples` tells the number of rows, and so is never left out.
  for (size_t row = 0; row < rows; ++row) {
    const PackedMeasures packed = PackMeasures(table.measures[row]);
    for (size_t i = 0; i < packed.size(); ++i) any[i] |= numbers[i * rows + row] = packed[i];
  }
  for (int i = 0; i < std::ssize(any); ++i) {
    const uint64_t* const field = numbers.get() + i * rows;
    if (any[i] != 0)
      WriteField(kFirstMeasureField + i, varints.Write([field](size_t row) { return field[row]; }), bytes);
  }
  return bytes;
}

bool ReadColumn(absl::string_view bytes, KeySet wanted, Table& table) {
  const Key* key = nullptr;
  absl::string_view codes;
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::Column::kKeyFieldNumber) key = KeyOrNull(field);
    if (number == v1::Table::Column::kCodesFieldNumber) codes = field;
    return true;
  });
  if (key == nullptr || !wanted.Has(key)) return is_sound;
  if (Contains(table.keys, key)) return false;
  table.keys.push_back(key);
  return is_sound &&
         ReadVarints(codes, table.columns.emplace_back(), [](uint64_t n) { return WireFormatLite::ZigZagDecode64(n); });
}

using MeasureColumns = std::array<std::vector<uint64_t>, std::tuple_size_v<PackedMeasures>>;

bool ReadMeasures(const MeasureColumns& columns, Table& table) {
  const size_t rows = columns[0].size();
  std::vector<size_t> present;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].empty()) continue;
    if (columns[i].size() != rows) return false;
    present.push_back(i);
  }
  table.measures.reserve(rows);
  PackedMeasures packed{};
  for (size_t row = 0; row < rows; ++row) {
    for (const size_t i : present) packed[i] = columns[i][row];
    table.measures.push_back(UnpackMeasures(packed));
  }
  return true;
}

// Checks the codes, and gives the table the strings that they stand for.
bool Resolve(const std::vector<absl::string_view>& strings, Table& table) {
  std::vector<Code> own_codes(strings.size(), kUnknownCode);
  for (size_t k = 0; k < table.keys.size(); ++k) {
    const Key& key = *table.keys[k];
    std::vector<Code>& codes = table.columns[k];
    if (codes.size() != table.measures.size()) return false;
    if (!key.is_name() && key.field.bits == 64) continue;
    const auto count = static_cast<uint64_t>((key.is_name() ? std::ssize(strings) - 1 : key.MaxCode()) - kFoldedCode);
    bool is_wrong = false;
    for (const Code code : codes) is_wrong |= static_cast<uint64_t>(code) - kFoldedCode > count;
    if (is_wrong) return false;
    if (!key.is_name()) continue;
    for (Code& code : codes) {
      if (code < 0) continue;
      if (own_codes[code] < 0) {
        own_codes[code] = std::ssize(table.strings);
        MakePrintable(table.strings.emplace_back(strings[code]));
      }
      code = own_codes[code];
    }
  }
  return true;
}

}  // namespace

std::string PackTable(const Table& table) {
  const std::string bytes = Serialize(table);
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

MEMD_HOT absl::StatusOr<Table> ParseTable(absl::string_view bytes, KeySet keys) {
  Table table;
  MeasureColumns measures;
  std::vector<absl::string_view> strings;
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::kColumnsFieldNumber) return ReadColumn(field, keys, table);
    if (number == v1::Table::kStringsFieldNumber) strings.push_back(field);
    if (strings.size() > kMaxRows) return false;
    const auto index = static_cast<size_t>(number - kFirstMeasureField);
    return index >= measures.size() || ReadVarints(field, measures[index], std::identity());
  });
  if (!is_sound || !ReadMeasures(measures, table) || !Resolve(strings, table)) return Damaged();
  return table;
}

}  // namespace memd
