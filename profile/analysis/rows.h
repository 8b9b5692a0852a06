// What the analyses share: asking a backend, and reading its rows.

#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/analysis/mix.h"
#include "profile/analysis/typed_row.h"
#include "profile/query/backend.h"
#include "profile/schema/measures_proto.h"

namespace memd {

// `query` with all rows, and with `keys`, separated by commas, after its own.
v1::QueryRequest WithKeys(v1::QueryRequest query, absl::string_view keys);
// The same, in place of its own.
v1::QueryRequest WithOnlyKeys(v1::QueryRequest query, absl::string_view keys);
// Keeps to these operations, unless it names operations itself.
void KeepToOps(v1::QueryRequest& query, std::initializer_list<absl::string_view> ops);
inline void KeepToLoads(v1::QueryRequest& query) { KeepToOps(query, {"load"}); }
// Drops the filters on all but `keys`, which are separated by commas.
void KeepFiltersOn(absl::string_view keys, v1::QueryRequest& query);
// `query` with its filters on `key` replaced by one for each of `values`. What it excludes stays excluded.
v1::QueryRequest NarrowedTo(v1::QueryRequest query, absl::string_view key, std::span<const std::string> values);
// `query` for just the windows that an earlier answer came from, although time has passed since.
v1::QueryRequest OverTimeOf(const v1::Summary& summary, v1::QueryRequest query);

absl::StatusOr<v1::Summary> AskRows(Backend& backend, const v1::QueryRequest& query,
                                    absl::FunctionRef<void(const TypedRow&)> take);
// Asks `for_cpu_time` instead if the source turns out to be the timer. Only its daemons are sure to know its keys.
absl::StatusOr<v1::Summary> AskRowsBySource(Backend& backend, const v1::QueryRequest& query,
                                            const v1::QueryRequest& for_cpu_time,
                                            absl::FunctionRef<void(const TypedRow&)> take);

// For times, sizes and the like. Shares of samples and their errors come from Measures.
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
