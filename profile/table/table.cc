#include "profile/table/table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "profile/table/word_packer.h"

namespace memd {
namespace {

// Rows that are packed at a time.
constexpr size_t kStep = 256;

}  // namespace

v1::Table NewTable(const KeyList& keys) {
  v1::Table table;
  for (const Key* key : keys) table.add_columns()->set_key(std::string(key->name));
  return table;
}

KeyList KeysOf(const v1::Table& table) {
  KeyList keys;
  for (const v1::Table::Column& column : table.columns()) keys.push_back(KeyNamed(column.key()));
  return keys;
}

const Code* ColumnOf(const v1::Table& table, const Key* key) {
  for (const v1::Table::Column& column : table.columns()) {
    if (column.key() == key->name) return column.codes().data();
  }
  std::abort();
}

size_t RowCount(const v1::Table& table) {
  return table.columns().empty() ? table.samples_size() : table.columns(0).codes_size();
}

std::array<const google::protobuf::RepeatedField<uint64_t>*, 8> MeasureFields(const v1::Table& table) {
  return {&table.samples(),       &table.weight(),       &table.timed_samples(),      &table.accesses(),
          &table.scaled_weight(), &table.issue_cycles(), &table.translation_cycles(), &table.retire_cycles()};
}

std::array<google::protobuf::RepeatedField<uint64_t>*, 8> MeasureFields(v1::Table& table) {
  return {table.mutable_samples(),
          table.mutable_weight(),
          table.mutable_timed_samples(),
          table.mutable_accesses(),
          table.mutable_scaled_weight(),
          table.mutable_issue_cycles(),
          table.mutable_translation_cycles(),
          table.mutable_retire_cycles()};
}

void Append(v1::Table rows, v1::Table& table) {
  const auto before = static_cast<int>(RowCount(table));
  if (before == 0) return table.Swap(&rows);
  for (int k = 0; k < rows.columns_size(); ++k) {
    auto& codes = *rows.mutable_columns(k)->mutable_codes();
    const Code shift = KeyNamed(rows.columns(k).key())->is_name() ? table.strings_size() : 0;
    for (Code& code : codes) code += code < 0 ? 0 : shift;
    table.mutable_columns(k)->mutable_codes()->MergeFrom(codes);
  }
  for (std::string& text : *rows.mutable_strings()) table.add_strings(std::move(text));
  const std::array more = MeasureFields(rows);
  for (size_t i = 0; auto* const field : MeasureFields(table)) {
    if (!more[i]->empty()) field->Resize(before, 0);
    field->MergeFrom(*more[i++]);
    if (!field->empty()) field->Resize(static_cast<int>(RowCount(table)), 0);
  }
}

void AddFoldedKeys(const KeyList& keys, v1::Table& table) {
  const KeySet present(KeysOf(table));
  const auto rows = static_cast<int>(RowCount(table));
  for (const Key* key : keys) {
    if (present.Has(key)) continue;
    v1::Table::Column& column = *table.add_columns();
    column.set_key(std::string(key->name));
    column.mutable_codes()->Resize(rows, kFoldedCode);
  }
}

MeasureColumns::MeasureColumns(const v1::Table& table) {
  static constexpr uint64_t kZero = 0;
  const std::array fields = MeasureFields(table);
  for (size_t i = 0; i < fields.size(); ++i) {
    columns_[i] = fields[i]->empty() ? Values{&kZero, 0} : Values{fields[i]->data(), ~size_t{0}};
  }
}

void SetMeasures(const RowTable& rows, size_t first, size_t count, v1::Table& table) {
  const std::array fields = MeasureFields(table);
  std::array<uint64_t*, 8> columns{};
  for (size_t i = 0; i < fields.size() && count > 0; ++i) {
    fields[i]->Reserve(static_cast<int>(count));
    columns[i] = fields[i]->AddNAlreadyReserved(static_cast<int>(count));
  }
  std::array<uint64_t, 8> any{};
  for (size_t row = 0; row < count; ++row) {
    const auto values = std::bit_cast<std::array<uint64_t, 8>>(rows.measures(first + row));
    for (size_t i = 0; i < values.size(); ++i) any[i] |= columns[i][row] = values[i];
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    if (any[i] == 0) *fields[i] = {};
  }
}

std::vector<Table::Place> Table::PlacesOf(const KeyList& keys) {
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

Table::Table(KeyList keys)
    : keys_(std::move(keys)),
      places_(PlacesOf(keys_)),
      words_(places_.empty() ? 0 : std::ranges::max(places_, {}, &Place::word).word + 1),
      rows_(words_) {}

void Table::Add(std::span<const Code> codes, const Measures& measures) {
  absl::InlinedVector<uint64_t, 8> packed(words_);
  for (size_t k = 0; k < codes.size(); ++k) packed[places_[k].word] |= places_[k].Put(codes[k]);
  rows_.Add(packed, {&measures, 1});
}

void Table::Merge(const v1::Table& source) {
  std::vector<uint32_t> rows(RowCount(source));
  std::iota(rows.begin(), rows.end(), 0);
  Merge(source, rows);
}

void Table::Merge(const v1::Table& source, std::span<const uint32_t> rows) {
  std::vector<const Code*> columns;
  for (const Key* key : keys_) columns.push_back(ColumnOf(source, key));
  std::vector<Code> own_codes(source.strings_size(), kUnknownCode);  // Interned on first use.
  const auto translate = [&](Code code) {
    if (code < 0) return code;
    if (own_codes[code] < 0) own_codes[code] = Intern(source.strings(static_cast<int>(code)));
    return own_codes[code];
  };

  const MeasureColumns source_measures(source);
  std::vector<uint64_t> packed;
  std::vector<Measures> measures;
  for (size_t first = 0; first < rows.size(); first += kStep) {
    const std::span<const uint32_t> step = rows.subspan(first, std::min(kStep, rows.size() - first));
    packed.assign(step.size() * words_, 0);
    measures.resize(step.size());
    for (size_t k = 0; k < keys_.size(); ++k) {
      const Place place = places_[k];
      const Code* const column = columns[k];
      const bool is_name = keys_[k]->is_name();
      uint64_t* word = packed.data() + place.word;
      for (size_t i = 0, stride = words_; i < step.size(); ++i, word += stride) {
        *word |= place.Put(is_name ? translate(column[step[i]]) : column[step[i]]);
      }
    }
    for (size_t i = 0; i < step.size(); ++i) measures[i] = source_measures[step[i]];
    rows_.Add(packed, measures);
  }
}

void Table::Reduce(std::span<const Keep> keeps) {
  // The lowest code is kFoldedCode, so folding a key is clearing its bits.
  std::array<std::vector<uint64_t>, 3> masks;
  masks.fill(std::vector<uint64_t>(words_));
  for (size_t k = 0; k < keys_.size(); ++k) {
    const Keep least = keys_[k]->is_class()               ? Keep::kClass
                       : keys_[k] == KeyNamed("workload") ? Keep::kClassAndWorkload
                                                          : Keep::kAll;
    for (size_t keep = 0; keep <= static_cast<size_t>(least); ++keep)
      masks[keep][places_[k].word] |= places_[k].field.mask();
  }
  const RowTable old = std::exchange(rows_, RowTable(words_));
  rows_.Reserve(std::ranges::count(keeps, Keep::kAll) + kStep);
  std::vector<uint64_t> packed;
  std::vector<Measures> measures;
  for (size_t first = 0; first < old.size(); first += kStep) {
    measures.resize(std::min(kStep, old.size() - first));
    packed.resize(measures.size() * words_);
    for (size_t i = 0; i < measures.size(); ++i) {
      const std::vector<uint64_t>& mask = masks[static_cast<size_t>(keeps[first + i])];
      std::transform(mask.begin(), mask.end(), old.key(first + i), packed.data() + i * words_, std::bit_and());
      measures[i] = old.measures(first + i);
    }
    rows_.Add(packed, measures);
  }
}

v1::Table Table::Export() const {
  v1::Table table = NewTable(keys_);
  std::vector<Code> own_codes(strings_.size(), kUnknownCode);  // Only the names that are in use go along.
  const size_t rows = size();
  for (size_t k = 0; k < keys_.size() && rows > 0; ++k) {
    auto& column = *table.mutable_columns(static_cast<int>(k))->mutable_codes();
    column.Reserve(static_cast<int>(rows));
    const std::span codes(column.AddNAlreadyReserved(static_cast<int>(rows)), rows);
    for (size_t row = 0; row < rows; ++row) codes[row] = code(row, k);
    if (!keys_[k]->is_name()) continue;
    for (Code& each : codes) {
      if (each < 0) continue;
      if (own_codes[each] < 0) {
        own_codes[each] = table.strings_size();
        table.add_strings(strings_[each].data(), strings_[each].size());
      }
      each = own_codes[each];
    }
  }
  SetMeasures(rows_, 0, rows, table);
  return table;
}

}  // namespace memd
