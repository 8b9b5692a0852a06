#include "client/views/answer_columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "client/render/estimates.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/render/text.h"
#include "profile/schema/abilities.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

// The keys that name tasks and what each names, from the widest to the narrowest.
constexpr std::pair<absl::string_view, absl::string_view> kTaskKeys[] = {
    {"host", "host"}, {"cpu_node", "node"},       {"cpu", "CPU"},      {"workload", "workload"}, {"cgroup", "cgroup"},
    {"pod", "pod"},   {"container", "container"}, {"comm", "command"}, {"pid", "process"},       {"tid", "thread"}};

}  // namespace

std::string TellableKeys(absl::string_view keys, const Abilities& abilities) {
  KeyList tellable = Keys(keys);
  std::erase_if(tellable, [&](const Key* key) { return !CanTell(abilities, key); });
  return JoinNames(tellable, ",");
}

bool CountsWrites(const v1::Summary& summary) { return std::ranges::any_of(summary.filters(), IsFilterForWatch); }

absl::StatusOr<OwnCpuTime> OwnCpuTime::Ask(Backend& backend, const v1::QueryRequest& query,
                                           const v1::Summary& summary) {
  OwnCpuTime own;
  own.whose_ = "everything that was sampled";
  std::vector<absl::string_view> keys;
  for (const auto& [key, noun] : kTaskKeys) {
    if (std::ranges::count(query.filters(), key, &v1::Filter::key) > 0) own.whose_ = absl::StrCat("the chosen ", noun);
    const auto found = std::ranges::find(query.keys(), key);
    if (found == query.keys().end()) continue;
    own.columns_.push_back(found - query.keys().begin());
    own.whose_ = absl::StrCat("the row's ", noun);
    keys.push_back(key);
  }
  ASSIGN_OR_RETURN(own.times_, AskCpuTimes(backend, query, summary, absl::StrJoin(keys, ",")));
  return own;
}

Measures OwnCpuTime::Of(std::span<const std::string> values) const {
  std::vector<std::string> tasks;
  for (const size_t column : columns_) tasks.push_back(column < values.size() ? values[column] : "");
  const auto found = times_.find(tasks);
  return found == times_.end() ? Measures() : found->second;
}

Measures OwnCpuTime::Total() const {
  Measures total;
  for (const auto& [tasks, time] : times_) total += time;
  return total;
}

AnswerColumns::AnswerColumns(const google::protobuf::RepeatedPtrField<std::string>& keys, const v1::Summary& summary,
                             Format format, const OwnCpuTime* own_time, std::vector<Heading> lead)
    : keys_(keys.begin(), keys.end()),
      for_people_(format == Format::kTable),
      cost_(summary.source().abilities().cost()),
      counts_writes_(CountsWrites(summary)),
      own_time_(own_time),
      headings_(std::move(lead)) {
  if (for_people_) AddNumberHeadings();
  for (int i = 0; i < keys.size(); ++i) {
    if (for_people_ && !CanTell(summary.source().abilities(), KeyNamed(keys[i]))) continue;
    shown_keys_.push_back({i});
    headings_.push_back({keys[i]});
  }
  if (!for_people_) AddNumberHeadings();
}

void AnswerColumns::MergeNames() {
  constexpr std::array<const char*, 3> kMerges[] = {{"symbol", "dso", "function"},
                                                    {"symbol_daddr", "dso_daddr", "data"}};
  const auto find = [&](absl::string_view key) {
    return std::ranges::find(shown_keys_, key,
                             [&](const ShownKey& each) -> absl::string_view { return keys_[each.index]; });
  };
  for (const auto& [first, second, heading] : kMerges) {
    const auto kept = find(first);
    const auto merged = find(second);
    if (!for_people_ || kept == shown_keys_.end() || merged == shown_keys_.end()) continue;
    kept->fallback = merged->index;
    shown_keys_.erase(merged);
    std::ranges::find(headings_, first, &Heading::name)->name = heading;
    headings_.erase(std::ranges::find(headings_, second, &Heading::name));
  }
}

void AnswerColumns::AddNumberHeadings() {
  std::vector<const char*> names = {"share", "", "samples", "latency"};
  if (!for_people_) {
    names = {"samples",        "weight",      "mean_latency", "accesses", "share", "share_error", "mean_latency_error",
             "accesses_error", "kept_samples"};
    if (own_time_ != nullptr) names.insert(names.end(), {"cpu_share", "cpu_share_error"});
  } else if (cost_ == Abilities::COST_FAULTS) {
    names.back() = "faults";
  } else if (cost_ == Abilities::COST_CPU_TIME) {
    names.back() = counts_writes_ ? "writes" : "time";
    if (own_time_ != nullptr) names.push_back("of cpu");
  }
  // The digits of a share hint at its margin, and the timer's samples at its time.
  for (const absl::string_view name : names) {
    const int spare =
        name.empty() ? 3 : (own_time_ == nullptr ? 0 : (name == "samples" ? 2 : (name == "time" ? 1 : 0)));
    headings_.push_back({.name = std::string(name), .is_number = true, .spare = spare});
  }
}

void AnswerColumns::SetNumbers(const v1::Row& row, const Measures& total) {
  const Measures measures = FromProto(row.measures());
  const Estimate share = measures.CostShare(total);
  const std::optional<Estimate> mean = measures.MeanLatency();
  const Estimate accesses = measures.Accesses();
  std::optional<Estimate> cpu_share;
  if (own_time_ != nullptr) {
    const Measures own = own_time_->Of(std::vector<std::string>(row.values().begin(), row.values().end()));
    if (own.accesses > 0) cpu_share = measures.AccessShare(own);
  }
  numbers_.clear();
  if (for_people_) {
    has_bounds_ |= IsOnlyBound(share);
    const bool is_time = cost_ == Abilities::COST_CPU_TIME && !counts_writes_;
    const bool is_count = !is_time && (cost_ == Abilities::COST_CPU_TIME || cost_ == Abilities::COST_FAULTS);
    numbers_ = {ShareText(share), MarginText(share), SamplesText(measures),
                is_time ? CpuTimeText(accesses) : (is_count ? CountText(accesses) : MeanText(mean))};
    if (own_time_ != nullptr) numbers_.push_back(ShareText(cpu_share, /*max_decimals=*/1));
    return;
  }
  for (const uint64_t sum : {measures.samples, measures.weight}) numbers_.push_back(absl::StrCat(sum));
  numbers_.push_back(mean ? Tenths(mean->value) : "");
  numbers_.push_back(absl::StrCat(measures.accesses));
  for (const double percent : {share.value, share.margin}) numbers_.push_back(absl::StrCat(percent));
  numbers_.push_back(mean ? Tenths(mean->margin) : "");
  numbers_.push_back(absl::StrCat(std::llround(accesses.margin)));
  numbers_.push_back(absl::StrCat(measures.kept_samples()));
  if (own_time_ != nullptr) AppendEstimate(cpu_share, numbers_);
}

std::span<const absl::string_view> AnswerColumns::Cells(const v1::Row& row, const Measures& total,
                                                        std::span<const absl::string_view> lead) {
  SetNumbers(row, total);
  cells_.assign(lead.begin(), lead.end());
  if (for_people_) cells_.insert(cells_.end(), numbers_.begin(), numbers_.end());
  short_names_.resize(shown_keys_.size());
  const auto value_of = [&](int key) -> absl::string_view {
    return key < row.values_size() ? row.values(key) : kUnknownText;
  };
  for (size_t i = 0; i < shown_keys_.size(); ++i) {
    const auto [key, fallback] = shown_keys_[i];
    cells_.push_back(value_of(key));
    has_unknown_ops_ |= own_time_ != nullptr && keys_[key] == "op" && value_of(key) == kUnknownText;
    if (fallback >= 0)
      cells_.back() = short_names_[i] = ShortName(std::string(value_of(IsKnown(value_of(key)) ? key : fallback)));
  }
  if (!for_people_) cells_.insert(cells_.end(), numbers_.begin(), numbers_.end());
  return cells_;
}

std::vector<std::string> AnswerColumns::Notes() const {
  std::vector<std::string> notes;
  if (!for_people_ || numbers_.empty()) return notes;
  if (own_time_ != nullptr) {
    notes.push_back(
        absl::StrCat("TIME is CPU time, and OF CPU its share of all CPU time of ", own_time_->whose(), "."));
    notes.emplace_back(kCeilingNote);
    if (has_unknown_ops_)
      notes.emplace_back("Where OP is unknown, the time was in the kernel or in code that could not be decoded.");
  }
  if (has_bounds_) notes.emplace_back(kBoundNote);
  return notes;
}

}  // namespace memd
