#include "client/debug/debug_backend.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "client/debug/type_costs.h"
#include "profile/query/answer_sum.h"
#include "profile/query/name_filter.h"
#include "profile/query/stream_part.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

using Inputs = absl::InlinedVector<absl::string_view, 8>;

bool IsDebugKey(const Key* key) { return key != nullptr && key->kind == Key::Kind::kDebugInfo; }

bool HasDebugKeys(const auto& request) {
  return std::ranges::any_of(request.keys(), IsDebugKey, KeyOrNull) ||
         std::ranges::any_of(request.filters(), IsDebugKey,
                             [](const v1::Filter& each) { return KeyOrNull(each.key()); });
}

// From a request to the one that is asked in its place, and from that one's rows back.
class Translation {
 public:
  // Changes `request`, whose keys have been checked.
  Translation(auto& request, DebugKeys& debug) : debug_(debug), filters_(request.filters()) {
    for (const std::string& name : request.keys()) keys_.push_back(KeyNamed(name));
    request.clear_filters();
    for (const v1::Filter& filter : filters_) {
      const Key* key = KeyNamed(filter.key());
      IsDebugKey(key) ? allowed_[key].Add(filter) : void(*request.add_filters() = filter);
    }
    for (const Key* key : keys_) Ask(key);
    for (const auto& [key, filter] : allowed_) Ask(key);
    request.clear_keys();
    for (const Key* key : asked_) request.add_keys(std::string(key->name));
  }

  const KeyList& keys() const { return keys_; }
  // The total could not be told from rows that overlap.
  bool FiltersOverlappingRows() const { return !allowed_.empty() && Contains(keys_, KeyNamed("event")); }

  // Call it for many rows before ValuesOf().
  void Expect(const v1::Row& row) const {
    for (const auto& [key, columns] : columns_) {
      if (IsDebugKey(key) && row.values_size() == std::ssize(asked_)) debug_.Expect(key, InputsIn(row, key));
    }
  }

  // Nothing if the row is filtered out.
  std::optional<std::vector<std::string>> ValuesOf(const v1::Row& row) const {
    if (row.values_size() != std::ssize(asked_)) return std::nullopt;
    for (const auto& [key, filter] : allowed_) {
      if (!filter.Allows(*key, ValueOf(key, row))) return std::nullopt;
    }
    std::vector<std::string> values;
    for (const Key* key : keys_) values.push_back(ValueOf(key, row));
    return values;
  }

  // Given all that passed the filters.
  void Amend(const Measures& counted, v1::Summary& summary) const {
    *summary.mutable_filters() = filters_;
    if (const std::string warning = debug_.Warning(); !warning.empty()) summary.mutable_source()->add_warnings(warning);
    if (allowed_.empty()) return;
    v1::Ledger& ledger = *summary.mutable_ledger();
    const uint64_t samples = std::min(counted.samples, ledger.counted());  // Thinned rows are estimates.
    ledger.set_filtered(ledger.filtered() + ledger.counted() - samples);
    ledger.set_counted(samples);
    if (summary.has_row_samples()) summary.set_row_samples(counted.kept_samples());
    *summary.mutable_total() = ToProto(counted);
  }

 private:
  void Ask(const Key* wanted) {
    std::vector<int>& columns = columns_[wanted] = {};
    for (const Key* key : IsDebugKey(wanted) ? InputsOf(wanted) : KeyList{wanted}) {
      if (!Contains(asked_, key)) asked_.push_back(key);
      columns.push_back(static_cast<int>(std::ranges::find(asked_, key) - asked_.begin()));
    }
  }

  Inputs InputsIn(const v1::Row& row, const Key* key) const {
    Inputs inputs;
    for (const int column : columns_.at(key)) inputs.push_back(row.values(column));
    return inputs;
  }

  std::string ValueOf(const Key* key, const v1::Row& row) const {
    const Inputs inputs = InputsIn(row, key);
    return IsDebugKey(key) ? debug_.ValueOf(key, inputs) : std::string(inputs[0]);
  }

  DebugKeys& debug_;
  const google::protobuf::RepeatedPtrField<v1::Filter> filters_;
  KeyList keys_;
  KeyList asked_;
  std::map<const Key*, std::vector<int>> columns_;  // For each wanted key, where in `asked_` its inputs are.
  std::map<const Key*, NameFilter> allowed_;
};

// Takes the parts of one answer after another, and gives them out translated.
class Regrouper {
 public:
  Regrouper(v1::QueryRequest& request, DebugKeys& debug)
      : translation_(request, debug), limit_(request.limit()), sum_(translation_.keys()) {
    request.clear_limit();
  }

  absl::Status Take(const v1::Answer& part, bool last, AnswerSink sink) {
    if (translation_.FiltersOverlappingRows())
      return absl::InvalidArgumentError("with this filter, sort by events, not event");
    if (part.has_summary()) summary_ = part.summary();
    for (const v1::Row& row : part.rows()) translation_.Expect(row);
    for (const v1::Row& row : part.rows()) {
      const std::optional<std::vector<std::string>> values = translation_.ValuesOf(row);
      if (!values) continue;
      sum_.Add(std::vector<absl::string_view>(values->begin(), values->end()), FromProto(row.measures()));
      counted_ += FromProto(row.measures());
    }
    if (!last) return absl::OkStatus();
    translation_.Amend(std::exchange(counted_, {}), summary_);
    return std::exchange(sum_, AnswerSum(translation_.keys())).Finish(summary_, limit_, sink);
  }

 private:
  const Translation translation_;
  const uint32_t limit_;
  v1::Summary summary_;
  AnswerSum sum_;
  Measures counted_;
};

}  // namespace

absl::Status DebugBackend::Query(const v1::QueryRequest& request, AnswerSink sink) {
  if (!HasDebugKeys(request)) return inner().Query(request, sink);
  v1::QueryRequest asked = request;
  Regrouper regrouper(asked, keys_);
  return inner().Query(asked, [&](const v1::Answer& part, bool last) { return regrouper.Take(part, last, sink); });
}

void DebugBackend::Expect(const v1::QueryRequest& request, uint32_t slices) {
  const auto is_key = [](const std::string& name) { return KeyOrNull(name) != nullptr; };
  if (!std::ranges::all_of(request.keys(), is_key) || !std::ranges::all_of(request.filters(), is_key, &v1::Filter::key))
    return;
  v1::QueryRequest asked = request;
  const Translation translation(asked, keys_);
  inner().Expect(asked, slices);
}

absl::StatusOr<TypeProfiles> DebugBackend::ProfileTypes(const v1::QueryRequest& query, const std::string& name) {
  return CountCostsByMember(query, name, *this, keys_);
}

absl::Status DebugBackend::Watch(const v1::WatchRequest& request, WatchSink sink) {
  if (!HasDebugKeys(request.query())) return inner().Watch(request, sink);
  v1::WatchRequest asked = request;
  Regrouper regrouper(*asked.mutable_query(), keys_);
  return inner().Watch(asked, [&](const v1::WatchResponse& response) {
    if (!response.has_answer()) return sink(response);
    return regrouper.Take(response.answer(), !response.cursor().empty(), [&](const v1::Answer& part, bool last) {
      return SendStreamPart(part, response.late(), last ? response.cursor() : "", sink);
    });
  });
}

absl::Status DebugBackend::ListSamples(const v1::SamplesRequest& request, SamplesSink sink) {
  if (!HasDebugKeys(request)) return inner().ListSamples(request, sink);
  v1::SamplesRequest asked = request;
  asked.clear_as_csv();
  const Translation translation(asked, keys_);
  Measures counted;
  return inner().ListSamples(asked, [&](const v1::Samples& samples) {
    v1::Samples translated = samples;
    translated.clear_rows();
    for (const v1::Row& row : samples.rows()) {
      const std::optional<std::vector<std::string>> values = translation.ValuesOf(row);
      if (values) translated.add_rows()->mutable_values()->Add(values->begin(), values->end());
    }
    counted.samples += translated.rows_size();
    if (translated.has_summary()) translation.Amend(counted, *translated.mutable_summary());
    return sink(translated);
  });
}

}  // namespace memd
