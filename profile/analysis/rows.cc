#include "profile/analysis/rows.h"

#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"

namespace memd {

NamedRow::NamedRow(const google::protobuf::RepeatedPtrField<std::string>& keys) {
  for (int i = 0; i < keys.size(); ++i) places_[keys[i]] = i;
}

bool NamedRow::Set(const v1::Row& row) {
  row_ = &row;
  measures_ = FromProto(row.measures());
  return row.values_size() == std::ssize(places_);
}

const std::string& NamedRow::operator[](absl::string_view key) const {
  static const auto& none = *new std::string;
  const auto place = places_.find(key);
  return place == places_.end() ? none : row_->values(place->second);
}

std::optional<uint64_t> NamedRow::Number(absl::string_view key) const {
  const std::string& text = (*this)[key];
  uint64_t number = 0;
  return (text.starts_with("0x") ? absl::SimpleHexAtoi(text, &number) : absl::SimpleAtoi(text, &number))
             ? std::optional(number)
             : std::nullopt;
}

v1::QueryRequest WithKeys(v1::QueryRequest query, absl::string_view keys) {
  query.clear_limit();
  std::vector<std::string> names(query.keys().begin(), query.keys().end());
  for (const absl::string_view name : absl::StrSplit(keys, ',', absl::SkipEmpty())) names.emplace_back(name);
  query.clear_keys();
  KeySet seen;
  for (const std::string& name : names) {
    const Key* const key = FindKey(name).value_or(nullptr);
    if (key != nullptr && seen.Has(key)) continue;
    query.add_keys(key == nullptr ? name : std::string(key->name));  // The backend says what is wrong with it.
    if (key != nullptr) seen.Add(key);
  }
  return query;
}

v1::QueryRequest WithOnlyKeys(v1::QueryRequest query, absl::string_view keys) {
  query.clear_keys();
  return WithKeys(std::move(query), keys);
}

void KeepToLoads(v1::QueryRequest& query) {
  const auto names_op = [](const v1::Filter& each) { return FindKey(each.key()).value_or(nullptr) == KeyNamed("op"); };
  if (std::ranges::any_of(query.filters(), names_op)) return;
  v1::Filter& filter = *query.add_filters();
  filter.set_key("op");
  filter.set_value("load");
}

absl::StatusOr<v1::Summary> AskRows(Backend& backend, const v1::QueryRequest& query,
                                    absl::FunctionRef<void(const NamedRow&)> take) {
  v1::Summary summary;
  NamedRow named(query.keys());
  absl::Status status = backend.Query(query, [&](const v1::Answer& part, bool /*last*/) {
    if (part.has_summary()) summary = part.summary();
    for (const v1::Row& row : part.rows()) {
      if (named.Set(row)) take(named);
    }
    return absl::OkStatus();
  });
  RETURN_IF_ERROR(status);
  summary.clear_keys();
  summary.clear_row_count();
  return summary;
}

absl::Status CannotTell(const v1::Source& source, absl::string_view what, absl::string_view needs) {
  return absl::FailedPreconditionError(absl::StrCat("this source (",
                                                    source.kind() == "faults" ? "page faults" : source.kind(),
                                                    ") cannot tell ", what, "; that takes ", needs));
}

std::string Votes::Winner() const {
  if (weights_.empty()) return std::string(kUnknownText);
  const auto rank = [](const auto& entry) {
    return std::tuple<bool, uint64_t, const std::string&>(IsKnown(entry.first), entry.second, entry.first);
  };
  return std::ranges::max_element(weights_, {}, rank)->first;
}

}  // namespace memd
