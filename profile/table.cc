#include "profile/table.h"

#include <algorithm>
#include <numeric>

#include "absl/container/inlined_vector.h"
#include "profile/word_packer.h"

namespace memd {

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

void SetMeasures(const RowTable& rows, v1::Table& table) {
  Measures total;
  for (size_t row = 0; row < rows.size(); ++row) total += rows.measures(row);
  const auto set = [&](uint64_t Measures::* measure, google::protobuf::RepeatedField<uint64_t>* column) {
    if (total.*measure == 0) return;
    column->Reserve(static_cast<int>(rows.size()));
    for (size_t row = 0; row < rows.size(); ++row) column->AddAlreadyReserved(rows.measures(row).*measure);
  };
  set(&Measures::samples, table.mutable_samples());
  set(&Measures::weight, table.mutable_weight());
  set(&Measures::timed_samples, table.mutable_timed_samples());
  set(&Measures::accesses, table.mutable_accesses());
  set(&Measures::scaled_weight, table.mutable_scaled_weight());
  set(&Measures::issue_cycles, table.mutable_issue_cycles());
  set(&Measures::translation_cycles, table.mutable_translation_cycles());
  set(&Measures::retire_cycles, table.mutable_retire_cycles());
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
  constexpr size_t kStep = 256;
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

v1::Table Table::Export() const {
  v1::Table table = NewTable(keys_);
  for (const std::string& text : strings_.strings()) table.add_strings(text);
  for (size_t k = 0; k < keys_.size(); ++k) {
    auto& column = *table.mutable_columns(static_cast<int>(k))->mutable_codes();
    column.Reserve(static_cast<int>(size()));
    for (size_t row = 0; row < size(); ++row) column.AddAlreadyReserved(code(row, k));
  }
  SetMeasures(rows_, table);
  return table;
}

}  // namespace memd
