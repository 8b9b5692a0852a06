#include "profile/table.h"

#include <algorithm>
#include <numeric>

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

Measures MeasuresAt(const v1::Table& table, size_t row) {
  const auto at = [i = static_cast<int>(row)](const auto& column) { return column.empty() ? 0 : column[i]; };
  return {
      at(table.samples()),       at(table.weight()),       at(table.timed_samples()),      at(table.accesses()),
      at(table.scaled_weight()), at(table.issue_cycles()), at(table.translation_cycles()), at(table.retire_cycles())};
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

void Table::Add(std::span<const Code> codes, std::span<const Measures> measures) {
  rows_.Add({reinterpret_cast<const uint64_t*>(codes.data()), codes.size()}, measures);
}

void Table::Merge(const v1::Table& source) {
  std::vector<uint32_t> rows(RowCount(source));
  std::iota(rows.begin(), rows.end(), 0);
  Merge(source, rows);
}

void Table::Merge(const v1::Table& source, std::span<const uint32_t> rows) {
  constexpr size_t kStep = 256;
  const size_t width = keys_.size();
  std::vector<const Code*> columns;
  for (const Key* key : keys_) columns.push_back(ColumnOf(source, key));
  std::vector<Code> own_codes(source.strings_size(), kUnknownCode);  // Interned on first use.
  const auto translate = [&](Code code) {
    if (code < 0) return code;
    if (own_codes[code] < 0) own_codes[code] = Intern(source.strings(static_cast<int>(code)));
    return own_codes[code];
  };

  std::vector<Code> codes;
  std::vector<Measures> measures;
  for (size_t first = 0; first < rows.size(); first += kStep) {
    const std::span<const uint32_t> step = rows.subspan(first, std::min(kStep, rows.size() - first));
    codes.resize(step.size() * width);
    measures.resize(step.size());
    for (size_t k = 0; k < width; ++k) {
      const bool is_name = keys_[k]->is_name();
      for (size_t i = 0; i < step.size(); ++i) {
        codes[i * width + k] = is_name ? translate(columns[k][step[i]]) : columns[k][step[i]];
      }
    }
    for (size_t i = 0; i < step.size(); ++i) measures[i] = MeasuresAt(source, step[i]);
    Add(codes, measures);
  }
}

v1::Table Table::Export() const {
  v1::Table table = NewTable(keys_);
  for (const std::string& text : strings_.strings()) table.add_strings(text);
  for (size_t k = 0; k < keys_.size(); ++k) {
    auto& column = *table.mutable_columns(static_cast<int>(k))->mutable_codes();
    column.Reserve(static_cast<int>(size()));
    for (size_t row = 0; row < size(); ++row) column.AddAlreadyReserved(codes(row)[k]);
  }
  SetMeasures(rows_, table);
  return table;
}

}  // namespace memd
