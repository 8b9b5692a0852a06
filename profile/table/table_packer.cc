#include "profile/table/table_packer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "base/hot.h"

namespace memd {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedOutputStream;

// Rows that are written at a time.
constexpr size_t kStep = 256;
constexpr size_t kMaxVarintBytes = 10;
constexpr int32_t kNotWritten = kFoldedCode - 1;

void AppendHead(int field, size_t size, std::string& out) {
  std::array<uint8_t, 2 * kMaxVarintBytes> head;
  uint8_t* end = WireFormatLite::WriteTagToArray(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  out.append(reinterpret_cast<const char*>(head.data()), end - head.data());
}

void AppendField(int field, absl::string_view bytes, std::string& out) {
  AppendHead(field, bytes.size(), out);
  out.append(bytes.data(), bytes.size());
}

// For numbers below 2^28. Their lengths vary at random, so this does not branch on them. Returns the end.
uint8_t* WriteShortVarints(std::span<const uint64_t> numbers, uint8_t* out) {
  static_assert(std::endian::native == std::endian::little);
  std::array<uint32_t, kStep> varints;
  std::array<uint32_t, kStep> sizes;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const auto n = static_cast<uint32_t>(numbers[i]);
    const uint32_t has_second{n >= 1U << 7}, has_third{n >= 1U << 14}, has_fourth{n >= 1U << 21};
    varints[i] = (n & 0x7F) | (n << 1 & 0x7F00) | (n << 2 & 0x7F0000) | (n << 3 & 0x7F000000) | has_second << 7 |
                 has_third << 15 | has_fourth << 23;
    sizes[i] = 1 + has_second + has_third + has_fourth;
  }
  for (size_t i = 0; i < numbers.size(); out += sizes[i++]) std::memcpy(out, &varints[i], sizeof(uint32_t));
  return out;
}

// At most kStep of them.
MEMD_HOT void AppendVarints(std::span<const uint64_t> numbers, std::string& out) {
  std::array<uint8_t, kStep * kMaxVarintBytes> bytes;
  uint8_t* end = bytes.data();
  uint64_t any = 0;
  for (const uint64_t number : numbers) any |= number;
  if (any < Bit(7)) {
    end = std::copy(numbers.begin(), numbers.end(), end);
  } else if (any < Bit(28)) {
    end = WriteShortVarints(numbers, end);
  } else {
    for (const uint64_t number : numbers) end = CodedOutputStream::WriteVarint64ToArray(number, end);
  }
  out.append(reinterpret_cast<const char*>(bytes.data()), end - bytes.data());
}

MEMD_HOT void AppendCodes(std::span<const Code> codes, std::string& out) {
  std::array<uint64_t, kStep> numbers;
  for (size_t i = 0; i < codes.size(); ++i) numbers[i] = WireFormatLite::ZigZagEncode64(codes[i]);
  AppendVarints(std::span(numbers).first(codes.size()), out);
}

MEMD_HOT bool AreAllSame(std::span<const Code> codes) {
  Code difference = 0;
  for (const Code code : codes) difference |= code ^ codes[0];
  return difference == 0;
}

}  // namespace

// Only the names that are in use go along.
template <typename NameOf>
void TablePacker::Translate(std::span<Code> codes, NameOf name_of) {
  const auto own_code = [&](Code code) -> Code {
    const auto index = static_cast<size_t>(code - kFoldedCode);
    if (index >= own_codes_.size()) [[unlikely]]
      own_codes_.resize(std::bit_ceil(index + 1), kNotWritten);
    int32_t& own = own_codes_[index];
    if (own == kNotWritten) [[unlikely]] {
      own = code < 0 ? static_cast<int32_t>(code) : string_count_++;
      if (code >= 0) AppendField(v1::Table::kStringsFieldNumber, name_of(code), strings_);
    }
    return own;
  };
  AreAllSame(codes) ? void(std::ranges::fill(codes, own_code(codes[0])))
                    : void(std::ranges::transform(codes, codes.begin(), own_code));
}

void TablePacker::Append(const Table& rows, bool continues) {
  if (!continues) own_codes_.clear();
  std::array<Code, kStep> own_codes;
  for (size_t k = 0; k < keys_.size(); ++k) {
    const Code* const column = rows.ColumnOf(keys_[k]);
    for (size_t first = 0; first < rows.size(); first += kStep) {
      std::span<const Code> codes(column + first, std::min(kStep, rows.size() - first));
      if (keys_[k]->is_name()) {
        std::ranges::copy(codes, own_codes.begin());
        Translate({own_codes.data(), codes.size()}, [&](Code code) { return rows.NameOf(code); });
        codes = {own_codes.data(), codes.size()};
      }
      AppendCodes(codes, columns_[k]);
    }
  }
  for (size_t first = 0; first < rows.size(); first += kStep)
    AppendMeasures(std::span(rows.measures).subspan(first, std::min(kStep, rows.size() - first)));
}

void TablePacker::Append(const TableBuilder& sum) {
  own_codes_.clear();
  std::vector<Measures> measures;
  for (size_t first = 0; first < sum.size(); first += kStep) {
    const size_t count = std::min(kStep, sum.size() - first);
    for (size_t k = 0; k < keys_.size(); ++k) {
      std::array<Code, kStep> codes;
      for (size_t i = 0; i < count; ++i) codes[i] = sum.code(first + i, k);
      if (keys_[k]->is_name()) Translate({codes.data(), count}, [&](Code code) { return sum.NameOf(code); });
      AppendCodes({codes.data(), count}, columns_[k]);
    }
    measures.clear();
    for (size_t i = 0; i < count; ++i) measures.push_back(sum.measures(first + i));
    AppendMeasures(measures);
  }
}

void TablePacker::AppendMeasures(std::span<const Measures> measures) {
  std::array<std::array<uint64_t, kStep>, std::tuple_size_v<PackedMeasures>> by_field;
  PackedMeasures any{1};  // `samples` tells the number of rows, and so is never left out.
  for (size_t row = 0; row < measures.size(); ++row) {
    const PackedMeasures packed = PackMeasures(measures[row]);
    for (size_t i = 0; i < packed.size(); ++i) any[i] |= by_field[i][row] = packed[i];
    kept_samples_ += measures[row].kept_samples();
  }
  for (size_t i = 0; i < any.size(); ++i) {
    if (any[i] == 0 && measures_[i].empty()) continue;
    if (measures_[i].empty()) measures_[i].assign(rows_, '\0');
    AppendVarints(std::span(by_field[i]).first(measures.size()), measures_[i]);
  }
  rows_ += measures.size();
}

size_t TablePacker::bytes() const {
  constexpr size_t kHeadBytes = 4;
  size_t bytes = strings_.size();
  for (size_t k = 0; k < keys_.size(); ++k) bytes += 3 * kHeadBytes + keys_[k]->name.size() + columns_[k].size();
  for (const std::string& field : measures_) bytes += kHeadBytes + field.size();
  return bytes;
}

std::string TablePacker::Serialize() const {
  std::string bytes;
  bytes.reserve(this->bytes());
  for (size_t k = 0; k < keys_.size(); ++k) {
    std::string start;
    AppendField(v1::Table::Column::kKeyFieldNumber, keys_[k]->name, start);
    AppendHead(v1::Table::Column::kCodesFieldNumber, columns_[k].size(), start);
    AppendHead(v1::Table::kColumnsFieldNumber, start.size() + columns_[k].size(), bytes);
    bytes.append(start).append(columns_[k]);
  }
  bytes += strings_;
  for (int i = 0; i < std::ssize(measures_); ++i) {
    if (i == 0 || !measures_[i].empty()) AppendField(kFirstMeasureField + i, measures_[i], bytes);
  }
  return bytes;
}

std::string TablePacker::Pack() const {
  const std::string bytes = Serialize();
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const size_t room = ZSTD_compressBound(bytes.size());
  const auto packed = std::make_unique_for_overwrite<char[]>(room);
  return {packed.get(), ZSTD_compress2(context.get(), packed.get(), room, bytes.data(), bytes.size())};
}

}  // namespace memd
