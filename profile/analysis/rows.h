// What the analyses share: asking a backend, and reading its rows.

#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/analysis/mix.h"
#include "profile/query/backend.h"

namespace memd {

// A row whose values go by their keys' names.
class NamedRow {
 public:
  explicit NamedRow(const google::protobuf::RepeatedPtrField<std::string>& keys);

  // Returns false if it does not have a value for each key. `row` must outlive its use.
  bool Set(const v1::Row& row);

  // Empty for a key that was not asked for.
  const std::string& operator[](absl::string_view key) const;
  // Nothing if it is unknown or folded.
  std::optional<uint64_t> Number(absl::string_view key) const;
  // From mem, hops and snoop.
  std::optional<Mix::Part> Served() const { return Mix::Served((*this)["mem"], (*this)["hops"], (*this)["snoop"]); }

  const v1::Row& row() const { return *row_; }
  const Measures& measures() const { return measures_; }

 private:
  absl::flat_hash_map<std::string, int> places_;
  const v1::Row* row_ = nullptr;
  Measures measures_;
};

// `query` with all rows, and with `keys`, separated by commas, after its own.
v1::QueryRequest WithKeys(v1::QueryRequest query, absl::string_view keys);
// The same, in place of its own.
v1::QueryRequest WithOnlyKeys(v1::QueryRequest query, absl::string_view keys);
// Keeps to loads, unless it names operations itself.
void KeepToLoads(v1::QueryRequest& query);

absl::StatusOr<v1::Summary> AskRows(Backend& backend, const v1::QueryRequest& query,
                                    absl::FunctionRef<void(const NamedRow&)> take);

// "this source (page faults) cannot tell WHAT; that takes NEEDS"
absl::Status CannotTell(const v1::Source& source, absl::string_view what, absl::string_view needs);

inline bool IsKnown(absl::string_view value) { return !value.empty() && value != kUnknownText && value != kFoldedText; }

inline double Ratio(auto part, auto whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}
inline double Percent(auto part, auto whole) { return 100 * Ratio(part, whole); }

// Finds the value with most weight. One that is known beats any that is not.
class Votes {
 public:
  void Add(const std::string& value, uint64_t weight) { weights_[value] += weight; }
  // "unknown" if there is none.
  std::string Winner() const;

 private:
  absl::flat_hash_map<std::string, uint64_t> weights_;
};

// Sorts a report's rows, greatest first and otherwise as they are, and keeps `limit` of them unless that is 0.
template <typename Row, typename Rank>
void KeepTop(google::protobuf::RepeatedPtrField<Row>& rows, uint32_t limit, Rank rank) {
  std::stable_sort(rows.pointer_begin(), rows.pointer_end(),
                   [&](const Row* a, const Row* b) { return rank(*a) > rank(*b); });
  if (limit != 0 && std::cmp_less(limit, rows.size())) rows.erase(rows.begin() + static_cast<int>(limit), rows.end());
}

}  // namespace memd
