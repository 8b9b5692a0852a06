#include "profile/table/packed_table.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <zstd.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <span>
#include <utility>

#include "base/hot.h"
#include "base/printable.h"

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

MEMD_HOT bool ReadNumbers(absl::string_view bytes, std::vector<uint64_t>& numbers) {
  return ReadVarints(bytes, numbers, std::identity());
}

MEMD_HOT bool ReadCodes(absl::string_view bytes, std::vector<Code>& codes) {
  return ReadVarints(bytes, codes, [](uint64_t number) { return WireFormatLite::ZigZagDecode64(number); });
}

MEMD_HOT bool AreAllUpTo(Code highest, std::span<const Code> codes) {
  uint64_t wrong = 0;
  for (const Code code : codes) wrong |= uint64_t{code < kFoldedCode} | uint64_t{code > highest};
  return wrong == 0;
}

template <typename T>
T TakeSpare(std::vector<T>& spares) {
  if (spares.empty()) return {};
  T spare = std::move(spares.back());
  spares.pop_back();
  spare.clear();
  return spare;
}

}  // namespace

void TableParser::Clear() {
  // In reverse, so that each gets the place that it had.
  std::move(table_.columns.rbegin(), table_.columns.rend(), std::back_inserter(spare_columns_));
  std::move(table_.strings.rbegin(), table_.strings.rend(), std::back_inserter(spare_strings_));
  table_.keys.clear();
  table_.columns.clear();
  table_.strings.clear();
  table_.measures.clear();
  strings_.clear();
  for (std::vector<uint64_t>& field : measures_) field.clear();
}

bool TableParser::ReadColumn(absl::string_view bytes, KeySet wanted) {
  const Key* key = nullptr;
  absl::string_view codes;
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::Column::kKeyFieldNumber) key = KeyOrNull(field);
    if (number == v1::Table::Column::kCodesFieldNumber) codes = field;
    return true;
  });
  if (key == nullptr || !wanted.Has(key)) return is_sound;
  if (Contains(table_.keys, key)) return false;
  table_.keys.push_back(key);
  return is_sound && ReadCodes(codes, table_.columns.emplace_back(TakeSpare(spare_columns_)));
}

bool TableParser::ReadMeasures() {
  const size_t rows = measures_[0].size();
  std::vector<std::pair<size_t, const uint64_t*>> present;
  for (size_t i = 0; i < measures_.size(); ++i) {
    if (measures_[i].empty()) continue;
    if (measures_[i].size() != rows) return false;
    present.emplace_back(i, measures_[i].data());
  }
  table_.measures.reserve(rows);
  PackedMeasures packed{};
  for (size_t row = 0; row < rows; ++row) {
    for (const auto& [i, numbers] : present) packed[i] = numbers[row];
    table_.measures.push_back(UnpackMeasures(packed));
  }
  return true;
}

bool TableParser::Resolve() {
  std::vector<Code> own_codes(strings_.size(), kUnknownCode);
  for (size_t k = 0; k < table_.keys.size(); ++k) {
    const Key& key = *table_.keys[k];
    std::vector<Code>& codes = table_.columns[k];
    if (codes.size() != table_.measures.size()) return false;
    if (!key.is_name() && key.field.bits == 64) continue;
    if (!AreAllUpTo(key.is_name() ? std::ssize(strings_) - 1 : key.MaxCode(), codes)) return false;
    if (!key.is_name()) continue;
    for (Code& code : codes) {
      if (code < 0) continue;
      if (own_codes[code] < 0) {
        own_codes[code] = std::ssize(table_.strings);
        std::string& text = table_.strings.emplace_back(TakeSpare(spare_strings_));
        MakePrintable(text.append(strings_[code].data(), strings_[code].size()));
      }
      code = own_codes[code];
    }
  }
  return true;
}

absl::StatusOr<std::string> DecompressTable(absl::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());  // Errors are huge.
  if (size > std::min(kMaxTableBytes, kUncheckedBytes + kMaxGrowth * packed.size())) return Damaged();
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, packed.data(), packed.size()) != size) return Damaged();
  return bytes;
}

absl::StatusOr<Table*> TableParser::Parse(absl::string_view bytes, KeySet keys) {
  Clear();
  const bool is_sound = ForEachField(bytes, [&](int number, absl::string_view field) {
    if (number == v1::Table::kColumnsFieldNumber) return ReadColumn(field, keys);
    if (number == v1::Table::kStringsFieldNumber) strings_.push_back(field);
    if (strings_.size() > kMaxRows) return false;
    const auto index = static_cast<size_t>(number - kFirstMeasureField);
    return index >= measures_.size() || ReadNumbers(field, measures_[index]);
  });
  if (!is_sound || !ReadMeasures() || !Resolve()) return Damaged();
  return &table_;
}

}  // namespace memd
