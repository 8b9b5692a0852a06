#include "client/commands/empty_answer.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/nearest_names.h"
#include "base/short_name.h"
#include "profile/analysis/rows.h"
#include "profile/query/name_filter.h"

namespace memd {
namespace {

constexpr size_t kMostSuggestions = 4;

// The values that `key` has in the query's time range, costliest first. Nothing if they cannot be had.
std::optional<std::vector<std::string>> ValuesOf(const Key& key, v1::QueryRequest query, Backend& backend) {
  // Which operations count depends on the filters on `op`, so those stay.
  KeepFiltersOn(key.name == "op" ? "" : "op", query);
  std::vector<std::string> values;
  const auto take = [&](const TypedRow& row) { values.push_back(row[key.name]); };
  if (!AskRows(backend, WithOnlyKeys(query, key.name), take).ok()) return std::nullopt;
  return values;
}

std::string Suggestions(const Key& key, const std::string& typed, std::vector<std::string> values) {
  std::erase_if(values, std::not_fn(IsKnown));
  if (values.empty()) return absl::StrCat(key.name, " is unknown in every sample");
  for (std::string& value : values) value = key.kind == Key::Kind::kSymbol ? ShortName(value) : value;
  const std::vector<std::string> nearest =
      NearestNames(absl::StrReplaceAll(ShortName(typed), {{"*", ""}}), values, kMostSuggestions);
  if (key.is_name() && !nearest.empty()) return absl::StrCat("did you mean ", absl::StrJoin(nearest, " or "), "?");
  const bool are_all = values.size() <= kMostSuggestions;
  values.resize(std::min(values.size(), kMostSuggestions));
  return absl::StrCat(are_all ? "the samples have only " : "the costliest values are ", absl::StrJoin(values, ", "));
}

std::optional<uint64_t> CountMatches(const v1::QueryRequest& query, Backend& backend) {
  const absl::StatusOr<v1::Summary> summary = AskRows(backend, WithOnlyKeys(query, ""), [](const TypedRow& /*row*/) {});
  // If nothing was sampled, the filters are not to blame, and the closing lines say so.
  if (!summary.ok() || (summary->ledger().decoded() == 0 && !backend.HasManyHosts())) return std::nullopt;
  return summary->total().samples();
}

}  // namespace

std::vector<std::string> WhyNothingMatches(const v1::QueryRequest& query, Backend& backend) {
  if (query.filters().empty() || CountMatches(query, backend) != 0) return {};
  std::vector<std::string> reasons;
  std::vector<std::string> all_filters;
  KeyList keys;
  for (const v1::Filter& filter : query.filters()) {
    all_filters.push_back(FilterText(filter));
    if (!Contains(keys, KeyNamed(filter.key()))) keys.push_back(KeyNamed(filter.key()));
  }
  for (const Key* key : keys) {
    v1::QueryRequest alone = query;
    KeepFiltersOn(key->name, alone);
    if (keys.size() > 1 && CountMatches(alone, backend) != 0) continue;
    std::vector<std::string> texts;
    for (const v1::Filter& filter : alone.filters()) texts.push_back(FilterText(filter));
    std::string& reason = reasons.emplace_back(absl::StrCat("no sample matches ", absl::StrJoin(texts, " ")));
    if (const auto values = ValuesOf(*key, query, backend); values && !alone.filters(0).has_exclude())
      absl::StrAppend(&reason, "; ", Suggestions(*key, OperandOf(alone.filters(0)), *values));
  }
  if (!reasons.empty()) return reasons;
  return {
      absl::StrCat("each filter matches some samples, but no sample matches all of ", absl::StrJoin(all_filters, " "))};
}

void NoteIfNothingMatches(const v1::QueryRequest& query, Backend& backend, Console& console) {
  for (const std::string& reason : WhyNothingMatches(query, backend)) console.Note("warning: " + reason);
}

// An analysis may drop some of the user's filters, and then its samples prove nothing.
void MatchObserver::Observe(const google::protobuf::RepeatedPtrField<v1::Filter>& filters, bool has_samples) {
  const auto is_applied = [&](const v1::Filter& typed) {
    return std::ranges::count(filters, FilterText(typed), FilterText) > 0;
  };
  has_seen_match_ = has_seen_match_ || (has_samples && std::ranges::all_of(typed_.filters(), is_applied));
}

void MatchObserver::StartStream() {
  if (before_stream_ && !HasAddresses()) std::exchange(before_stream_, nullptr)();
}

absl::Status MatchObserver::Query(const v1::QueryRequest& request, AnswerSink sink) {
  return inner().Query(request, [&](const v1::Answer& part, bool last) {
    Observe(request.filters(), part.summary().total().samples() > 0);
    return sink(part, last);
  });
}

absl::Status MatchObserver::Watch(const v1::WatchRequest& request, WatchSink sink) {
  if (request.slices() == 0) StartStream();
  return inner().Watch(request, [&](const v1::WatchResponse& response) {
    Observe(request.query().filters(), response.answer().summary().total().samples() > 0);
    return sink(response);
  });
}

absl::Status MatchObserver::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  StartStream();
  return inner().ListSamples(request, [&](const v1::Samples& samples) {
    Observe(request.filters(), !samples.rows().empty() || !samples.csv().empty());
    return sink(samples);
  });
}

}  // namespace memd
