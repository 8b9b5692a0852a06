#include "client/views/answer_columns.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/estimates.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "profile/query/name_filter.h"
#include "profile/schema/abilities.h"
#include "profile/schema/measures_proto.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

// The keys that divide CPU time itself, and what each names, from the widest to the narrowest.
constexpr std::pair<absl::string_view, absl::string_view> kTaskKeys[] = {
    {"time", "interval"},     {"host", "host"},     {"cpu_node", "node"}, {"cpu", "CPU"},
    {"workload", "workload"}, {"cgroup", "cgroup"}, {"pod", "pod"},       {"container", "container"},
    {"comm", "command"},      {"pid", "process"},   {"tid", "thread"}};

// The columns that a narrow table can do without, the least needed last. The digits of a share hint at its margin,
// which has no heading, and so at the number of samples.
int SpareRank(absl::string_view column) {
  constexpr absl::string_view kSpareColumns[] = {"tlb", "snoop", "time", "samples", "locked", ""};
  const auto* const found = std::ranges::find(kSpareColumns, column);
  return found == std::end(kSpareColumns) ? 0 : static_cast<int>(found - kSpareColumns) + 1;
}

}  // namespace

std::string TellableKeys(absl::string_view keys, const Abilities& abilities) {
  KeyList tellable = Keys(keys);
  std::erase_if(tellable, [&](const Key* key) { return !CanTell(abilities, key); });
  return JoinNames(tellable, ",");
}

Heading HeadingOfKey(const Key& key) {
  const Heading::Cut cut = key.is_name() || key.kind == Key::Kind::kEvents ? Heading::Cut::kEnd : Heading::Cut::kNever;
  return {.name = std::string(key.name), .cut = HoldsCppNames(key) ? Heading::Cut::kFunction : cut};
}

std::string TimeCell(absl::string_view seconds, int decimals) {
  absl::Duration since_epoch;
  if (!absl::ParseDuration(absl::StrCat(seconds, "s"), &since_epoch)) return std::string(seconds);
  return TimeText(ToProto(absl::UnixEpoch() + since_epoch), decimals);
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
                             Options options)
    : keys_(keys.begin(), keys.end()),
      for_people_(options.format == Format::kTable),
      cost_(summary.source().abilities().cost()),
      counts_writes_(CountsWrites(summary)),
      own_time_(options.own_time),
      shows_rates_(options.shows_rates && for_people_),
      headings_(std::move(options.lead)) {
  SetAnswer(summary);
  if (for_people_) AddNumberHeadings();
  for (int i = 0; i < keys.size(); ++i) {
    const Key* const key = KeyNamed(keys[i]);
    if (for_people_ && !CanTell(summary.source().abilities(), key)) continue;
    shown_keys_.push_back({i});
    Heading& heading = headings_.emplace_back(HeadingOfKey(*key));
    if (for_people_ && key->kind == Key::Kind::kTime) heading.name = "when";  // TIME is the timer's CPU time.
    heading.hide_if_unknown = options.has_default_keys;
    if (options.has_default_keys) heading.spare = SpareRank(key->name);
  }
  if (!for_people_) AddNumberHeadings();
  if (for_people_ && options.has_default_keys) MergeNames();
}

void AnswerColumns::SetAnswer(const v1::Summary& summary) {
  constexpr int kMicrosecondDecimals = 6;
  total_ = FromProto(summary.total());
  const double covered = absl::ToDoubleSeconds(FromProto(summary.covered()));
  seconds_ = shows_rates_ && covered > 0 ? covered : 1;
  time_decimals_ = summary.has_longest_window() ? 0 : kMicrosecondDecimals;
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
    if (kept == shown_keys_.end() || merged == shown_keys_.end()) continue;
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
    names.back() = shows_rates_ ? "faults/s" : "faults";
  } else if (counts_writes_ && cost_ == Abilities::COST_CPU_TIME) {
    names.back() = shows_rates_ ? "writes/s" : "writes";
  } else if (cost_ == Abilities::COST_CPU_TIME) {
    names.back() = shows_rates_ ? "time/s" : "time";
    if (own_time_ != nullptr) names.push_back("of cpu");
  } else if (shows_rates_) {
    names.push_back("accesses/s");
  }
  for (const absl::string_view name : names)
    headings_.push_back({.name = std::string(name), .is_number = true, .spare = SpareRank(name)});
}

void AnswerColumns::SetNumbers(const v1::Row& row) {
  const Measures measures = FromProto(row.measures());
  const Estimate share = measures.CostShare(total_);
  const std::optional<Estimate> mean = measures.MeanLatency();
  const Estimate accesses = measures.Accesses(seconds_);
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
    if (shows_rates_ && !is_time && !is_count) numbers_.push_back(CountText(accesses));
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

std::span<const absl::string_view> AnswerColumns::Cells(const v1::Row& row, std::span<const absl::string_view> lead) {
  SetNumbers(row);
  cells_.assign(lead.begin(), lead.end());
  if (for_people_) cells_.insert(cells_.end(), numbers_.begin(), numbers_.end());

  const auto value_of = [&](int key) -> absl::string_view {
    return key < row.values_size() ? row.values(key) : kUnknownText;
  };
  for (const auto [key, fallback] : shown_keys_) {
    cells_.push_back(value_of(fallback < 0 || IsKnown(value_of(key)) ? key : fallback));
    has_unknown_ops_ |= own_time_ != nullptr && keys_[key] == "op" && value_of(key) == kUnknownText;
    if (for_people_ && keys_[key] == "time") cells_.back() = time_ = TimeCell(value_of(key), time_decimals_);
  }
  if (!for_people_) cells_.insert(cells_.end(), numbers_.begin(), numbers_.end());
  return cells_;
}

std::vector<std::string> AnswerColumns::Notes() const {
  std::vector<std::string> notes;
  if (!for_people_ || numbers_.empty()) return notes;
  if (own_time_ != nullptr) {
    notes.push_back(absl::StrCat("OF CPU is the time at these accesses, as a share of all CPU time of ",
                                 own_time_->whose(), ". ", kCeilingNote));
    if (has_unknown_ops_)
      notes.emplace_back("OP is unknown for time in the kernel, or in code that could not be decoded.");
  }
  if (has_bounds_) notes.emplace_back(kBoundNote);
  return notes;
}

}  // namespace memd
