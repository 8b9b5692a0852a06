#include "profile/analysis/rows.h"

#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"

namespace memd {

namespace {

// If `is_declined` is not null and the source's cost is CPU time, sets `*is_declined` and gives `take` no rows.
absl::StatusOr<v1::Summary> Ask(Backend& backend, const v1::QueryRequest& query,
                                absl::FunctionRef<void(const TypedRow&)> take, bool* is_declined) {
  v1::Summary summary;
  TypedRow typed(query.keys());
  RETURN_IF_ERROR(backend.Query(query, [&](const v1::Answer& part, bool /*last*/) {
    if (part.has_summary()) summary = part.summary();
    if (is_declined != nullptr) *is_declined = summary.source().abilities().cost() == v1::Abilities::COST_CPU_TIME;
    for (const v1::Row& row : part.rows()) {
      if ((is_declined == nullptr || !*is_declined) && typed.Set(row)) take(typed);
    }
    return absl::OkStatus();
  }));
  summary.clear_keys();
  summary.clear_row_count();
  return summary;
}

}  // namespace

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

void KeepToOps(v1::QueryRequest& query, std::initializer_list<absl::string_view> ops) {
  const auto names_op = [](const v1::Filter& each) {
    return !each.has_exclude() && FindKey(each.key()).value_or(nullptr) == KeyNamed("op");
  };
  if (std::ranges::any_of(query.filters(), names_op)) return;
  for (const absl::string_view op : ops) {
    v1::Filter& filter = *query.add_filters();
    filter.set_key("op");
    filter.set_value(std::string(op));
  }
}

void KeepFiltersOn(absl::string_view keys, v1::QueryRequest& query) {
  const auto is_dropped = [kept = Keys(keys)](const v1::Filter& each) {
    return !Contains(kept, FindKey(each.key()).value_or(nullptr));
  };
  auto& filters = *query.mutable_filters();
  filters.erase(std::remove_if(filters.begin(), filters.end(), is_dropped), filters.end());
}

v1::QueryRequest NarrowedTo(v1::QueryRequest query, absl::string_view key, std::span<const std::string> values) {
  const auto is_replaced = [wanted = KeyNamed(key)](const v1::Filter& each) {
    return FindKey(each.key()).value_or(nullptr) == wanted && !each.has_exclude();
  };
  auto& filters = *query.mutable_filters();
  filters.erase(std::remove_if(filters.begin(), filters.end(), is_replaced), filters.end());
  for (const std::string& value : values) {
    v1::Filter& filter = *filters.Add();
    filter.set_key(std::string(key));
    filter.set_value(value);
  }
  return query;
}

v1::QueryRequest OverTimeOf(const v1::Summary& summary, v1::QueryRequest query) {
  // A recording has no windows, and its time does not pass.
  if (!summary.has_longest_window()) return query;
  *query.mutable_since()->mutable_time() = summary.start();
  *query.mutable_until()->mutable_time() = summary.end();
  return query;
}

absl::StatusOr<v1::Summary> AskRows(Backend& backend, const v1::QueryRequest& query,
                                    absl::FunctionRef<void(const TypedRow&)> take) {
  return Ask(backend, query, take, nullptr);
}

absl::StatusOr<v1::Summary> AskRowsBySource(Backend& backend, const v1::QueryRequest& query,
                                            const v1::QueryRequest& for_cpu_time,
                                            absl::FunctionRef<void(const TypedRow&)> take) {
  bool is_cpu_time = false;
  absl::StatusOr<v1::Summary> summary = Ask(backend, query, take, &is_cpu_time);
  return summary.ok() && is_cpu_time ? AskRows(backend, for_cpu_time, take) : summary;
}

std::string Votes::Winner() const {
  if (weights_.empty()) return std::string(kUnknownText);
  const auto rank = [](const auto& entry) {
    return std::tuple<bool, uint64_t, const std::string&>(IsKnown(entry.first), entry.second, entry.first);
  };
  return std::ranges::max_element(weights_, {}, rank)->first;
}

}  // namespace memd
