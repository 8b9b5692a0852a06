#include "profile/table/table_builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "base/hot.h"
#include "profile/table/thinning.h"
#include "profile/table/word_packer.h"

namespace memd {
namespace {

// Rows that are packed at a time.
constexpr size_t kStep = 256;

size_t VarintBytes(uint64_t value) { return (std::bit_width(value | 1) + 6) / 7; }

}  // namespace

std::vector<TableBuilder::Place> TableBuilder::PlacesOf(const KeyList& keys) {
  constexpr int kNameBits = 28;  // More strings than fit in memory.
  WordPacker packer;
  std::vector<Place> places;
  for (const Key* key : keys) {
    const int bits =
        key->is_name() ? kNameBits : (key->kind == Key::Kind::kAddress ? 64 : std::min(key->field.bits + 1, 64));
    const auto [word, shift] = packer.Place(bits);
    places.push_back({word, {shift, bits}});
  }
  return places;
}

TableBuilder::TableBuilder(KeyList keys)
    : keys_(std::move(keys)),
      places_(PlacesOf(keys_)),
      words_(places_.empty() ? 0 : std::ranges::max(places_, {}, &Place::word).word + 1),
      rows_(words_) {}

void TableBuilder::Add(std::span<const Code> codes, const Measures& measures) {
  absl::InlinedVector<uint64_t, 8> packed(words_);
  for (size_t k = 0; k < codes.size(); ++k) packed[places_[k].word] |= places_[k].Put(codes[k]);
  rows_.Add(packed, {&measures, 1});
}

void TableBuilder::Merge(const Table& source) {
  std::vector<uint32_t> rows(source.size());
  std::iota(rows.begin(), rows.end(), 0);
  Merge(source, rows);
}

MEMD_HOT void TableBuilder::Merge(const Table& source, std::span<const uint32_t> rows) {
  std::vector<const Code*> columns;
  for (const Key* key : keys_) columns.push_back(source.ColumnOf(key));
  // By the source's code, counted from the lowest. A name is interned on its first use.
  constexpr Code kNotInterned = kFoldedCode - 1;
  std::vector<Code> translations(source.strings.size() - kFoldedCode, kNotInterned);
  Code* const own_codes = translations.data() - kFoldedCode;
  for (const Code reserved : {kFoldedCode, kUnknownCode}) own_codes[reserved] = reserved;
  const auto own_code = [&](Code code) {
    Code& own = own_codes[code];
    if (own == kNotInterned) [[unlikely]]
      own = Intern(source.strings[code]);
    return own;
  };

  // Most of the first rows are distinct, unless they differ in many keys that this table lacks.
  constexpr size_t kFewKeys = 2;
  if (size() == 0 && source.keys.size() <= keys_.size() + kFewKeys) rows_.Reserve(rows.size());
  const bool takes_all = rows.size() == source.size();
  const size_t words = words_;
  std::vector<uint64_t> by_word(words * kStep);  // Each word of all rows in turn, so that the loops are vectorized.
  std::vector<uint64_t> packed(words * kStep);
  std::array<Code, kStep> gathered_codes;
  std::vector<Measures> gathered;
  for (size_t first = 0; first < rows.size(); first += kStep) {
    const std::span<const uint32_t> step = rows.subspan(first, std::min(kStep, rows.size() - first));
    const size_t count = step.size();
    std::ranges::fill(by_word, 0);
    for (size_t k = 0; k < keys_.size(); ++k) {
      const Code* codes = columns[k] + first;
      if (!takes_all) {
        std::ranges::transform(step, gathered_codes.begin(),
                               [column = columns[k]](uint32_t row) { return column[row]; });
        codes = gathered_codes.data();
      }
      if (keys_[k]->is_name()) {
        std::transform(codes, codes + count, gathered_codes.begin(), own_code);
        codes = gathered_codes.data();
      }
      const Place place = places_[k];
      uint64_t* const word = by_word.data() + place.word * kStep;
      for (size_t i = 0; i < count; ++i) word[i] |= place.Put(codes[i]);
    }
    for (size_t word = 0; word < words; ++word) {
      for (size_t i = 0; i < count; ++i) packed[i * words + word] = by_word[word * kStep + i];
    }
    gathered.clear();
    for (size_t i = 0; !takes_all && i < count; ++i) gathered.push_back(source.measures[step[i]]);
    rows_.Add(std::span(packed).first(count * words),
              takes_all ? std::span(source.measures).subspan(first, count) : std::span<const Measures>(gathered));
  }
}

size_t TableBuilder::NameBytes() const {
  constexpr size_t kOverheadBytes = 2;
  std::vector<uint8_t> is_used(strings_.size() - kFoldedCode, has_unused_names_ ? 0 : 1);
  for (size_t k = 0; has_unused_names_ && k < keys_.size(); ++k) {
    for (size_t row = 0; keys_[k]->is_name() && row < size(); ++row) is_used[code(row, k) - kFoldedCode] = 1;
  }
  size_t bytes = 0;
  for (Code name = 0; name < std::ssize(strings_.strings()); ++name)
    bytes += is_used[name - kFoldedCode] * (strings_[name].size() + kOverheadBytes);
  return bytes;
}

size_t TableBuilder::StoredBytes() const {
  constexpr size_t kMeasuredRows = 64;
  constexpr size_t kOtherSumsBytes = 10;  // The period, the stages, the variances and the rest are small or absent.
  size_t row_bytes = 0;
  size_t measured = 0;
  for (size_t row = 0; row < size(); row += 1 + size() / kMeasuredRows, ++measured) {
    for (size_t k = 0; k < keys_.size(); ++k) row_bytes += VarintBytes(uint64_t{2} * std::max<Code>(code(row, k), 0));
    const Measures own = measures(row);
    row_bytes += 2 * VarintBytes(own.samples) + VarintBytes(own.weight) + kOtherSumsBytes;
  }
  return row_bytes * size() / std::max<size_t>(measured, 1) + NameBytes();
}

size_t TableBuilder::ThinToFit(size_t max_bytes) {
  std::vector<uint64_t> class_mask(words_);
  for (size_t k = 0; k < keys_.size(); ++k) {
    const bool is_class = keys_[k]->is_class() && keys_[k]->kind != Key::Kind::kLatencyRange;
    if (is_class) class_mask[places_[k].word] |= places_[k].field.mask();
  }
  // Names shrink more slowly than rows, so it may take a second pass. Aiming low makes a third one rare.
  constexpr size_t kAimPercent = 90, kMostPasses = 8;
  size_t bytes = StoredBytes();
  for (size_t pass = 0; pass < kMostPasses && size() > 1 && bytes > max_bytes; ++pass, bytes = StoredBytes()) {
    Thin(rows_, size() * max_bytes / bytes * kAimPercent / 100, class_mask);
    has_unused_names_ = true;
  }
  return bytes;
}

MEMD_HOT Table TableBuilder::Build() const {
  Table table(keys_);
  for (std::vector<Code>& codes : table.columns) codes.reserve(size());
  std::vector<Code> own_codes(strings_.size(), kUnknownCode);  // Only the names that are in use go along.
  const auto own_code = [&](Code code) {
    if (code < 0) return code;
    if (own_codes[code] < 0) [[unlikely]] {
      own_codes[code] = std::ssize(table.strings);
      table.strings.emplace_back(strings_[code]);
    }
    return own_codes[code];
  };
  const size_t words = words_;
  std::vector<uint64_t> by_word(words * kStep);  // As in Merge().
  std::array<Code, kStep> codes;
  for (size_t first = 0; first < size(); first += kStep) {
    const size_t count = std::min(kStep, size() - first);
    const uint64_t* const packed = rows_.key(first);
    for (size_t word = 0; word < words; ++word) {
      for (size_t i = 0; i < count; ++i) by_word[word * kStep + i] = packed[i * words + word];
    }
    for (size_t k = 0; k < keys_.size(); ++k) {
      const BitField field = places_[k].field;
      const uint64_t* const word = by_word.data() + places_[k].word * kStep;
      for (size_t i = 0; i < count; ++i) codes[i] = static_cast<Code>(field.Get(word[i]) + kFoldedCode);
      if (keys_[k]->is_name()) std::transform(codes.begin(), codes.begin() + count, codes.begin(), own_code);
      table.columns[k].insert(table.columns[k].end(), codes.begin(), codes.begin() + count);
    }
  }
  table.measures.reserve(size());
  for (size_t row = 0; row < size(); ++row) table.measures.push_back(measures(row));
  return table;
}

}  // namespace memd
