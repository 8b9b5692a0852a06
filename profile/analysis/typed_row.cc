#include "profile/analysis/typed_row.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

// Negative if it is unknown. A set of events prints as "a+b".
Code CodeOf(const Key& key, absl::string_view text) {
  Code code = 0;
  for (const absl::string_view part : absl::StrSplit(text, '+')) code |= key.Parse(part).value_or(kUnknownCode);
  return code;
}

}  // namespace

TypedRow::TypedRow(const google::protobuf::RepeatedPtrField<std::string>& keys) {
  for (int i = 0; i < keys.size(); ++i) {
    indexes_[keys[i]] = i;
    if (const Key* key = KeyOrNull(keys[i]); key != nullptr && key->is_class()) class_columns_.push_back({key, i});
  }
}

bool TypedRow::Set(const v1::Row& row) {
  if (row.values_size() != std::ssize(indexes_)) return false;
  row_ = &row;
  measures_ = FromProto(row.measures());
  uint64_t access = Access{.op = Op::kUnknown}.Pack();
  hazard_ = 0;
  latency_bucket_.reset();
  for (auto& [key, index, codes] : class_columns_) {
    const auto [entry, is_new] = codes.try_emplace(row.values(index));
    if (is_new) entry->second = CodeOf(*key, entry->first);
    if (entry->second < 0) continue;
    if (key->kind == Key::Kind::kLatencyRange) {
      latency_bucket_ = entry->second;
    } else {
      uint64_t& word = key->column == Column::kAccess ? access : hazard_;
      word = (word & ~key->field.mask()) | key->field.Put(entry->second);
    }
  }
  access_ = Access::Unpack(access);
  return true;
}

Hazard TypedRow::hazard() const { return Hazard::Unpack(hazard_); }

const std::string& TypedRow::operator[](absl::string_view key) const {
  static const auto& none = *new std::string;
  const auto found = indexes_.find(key);
  return found == indexes_.end() ? none : row_->values(found->second);
}

std::optional<uint64_t> TypedRow::Number(absl::string_view key) const {
  const std::string& text = (*this)[key];
  uint64_t number = 0;
  const bool is_number = text.starts_with("0x") ? absl::SimpleHexAtoi(text, &number) : absl::SimpleAtoi(text, &number);
  return is_number ? std::optional(number) : std::nullopt;
}

}  // namespace memd
