#include "client/top/overview.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/render/numbers.h"
#include "client/render/text.h"

namespace memd {
namespace {

// The columns: these three, one for each part of the mix, and for page faults one for each kind of memory.
constexpr size_t kShare = 0, kRate = 1, kLatency = 2, kFirstPart = 3, kFirstKind = kFirstPart + Mix::kPartCount;
constexpr size_t kAllColumns = kFirstKind + 5;
constexpr size_t kLeastNameWidth = 28;
constexpr size_t kWidestName = 64;  // Further from their names, the numbers are hard to follow.

constexpr size_t ColumnOf(Mix::Part part) { return kFirstPart + static_cast<size_t>(part); }

// On a narrow screen, the first of these to go.
constexpr size_t kLeastNeeded[] = {ColumnOf(Mix::Part::kElsewhere),
                                   kFirstKind + 3,
                                   kFirstKind + 2,
                                   ColumnOf(Mix::Part::kHitm),
                                   ColumnOf(Mix::Part::kL2),
                                   ColumnOf(Mix::Part::kL3),
                                   kFirstKind,
                                   kFirstKind + 1,
                                   kFirstKind + 4,
                                   kRate,
                                   ColumnOf(Mix::Part::kL1),
                                   ColumnOf(Mix::Part::kRemote),
                                   ColumnOf(Mix::Part::kPeer),
                                   ColumnOf(Mix::Part::kTlbMiss),
                                   ColumnOf(Mix::Part::kRam)};

size_t CellWidth(const std::string& heading) { return std::max<size_t>(heading.size() + 2, 6); }
size_t BarWidth(size_t width) { return width < 70 ? 0 : (width < 110 ? 10 : 16); }

Overview::Values ValuesOf(const TypedRow& row, const Dimension& dimension) {
  Overview::Values values;
  for (const absl::string_view key : absl::StrSplit(dimension.keys, ',')) values.push_back(row[key]);
  return values;
}

std::string TextOf(Overview::Values values, const Votes& label) {
  if (values.size() > 1) values[0] = ShortName(values[0]);
  if (const std::string more = label.Winner(); IsKnown(more)) values.push_back(more);
  if (values.size() > 1 && (!IsKnown(values[0]) || values[0] == values[1])) values.erase(values.begin());
  return absl::StrJoin(values, "  ");
}

std::string ValueText(std::optional<double> value, size_t column) {
  if (!value) return "-";
  return column == kRate || *value >= 999 ? Abbreviated(*value) : Tenths(value);
}

}  // namespace

void Overview::Sums::Add(const TypedRow& row, const Dimension& dimension) {
  mix.Add(row);
  const size_t kind = std::ranges::find(kKinds, row["data_kind"]) - std::begin(kKinds);
  if (kind < by_kind.size()) by_kind[kind] += row.measures().accesses;
  if (!dimension.label.empty()) label.Add(row[dimension.label], row.measures().samples);
}

absl::Status Overview::Refresh(Backend& backend, const v1::QueryRequest& query, size_t depth) {
  has_many_hosts_ = backend.HasManyHosts();
  const Dimension& upper = UpperAt(depth);
  const Dimension* const lower = kDepths.at(depth).second;
  const std::string keys =
      absl::StrCat(upper.keys, ",", upper.label, ",", is_faults() ? "data_kind" : "mem,hops,snoop,tlb");
  Group all;
  std::map<Values, Group> groups;
  const absl::StatusOr<v1::Summary> summary =
      AskRows(backend, WithOnlyKeys(query, absl::StrCat(keys, ",", lower == nullptr ? "" : lower->keys)),
              [&](const TypedRow& row) {
                for (Group* group : {&all, &groups[ValuesOf(row, upper)]}) {
                  group->sums.Add(row, upper);
                  if (lower != nullptr) group->parts[ValuesOf(row, *lower)].Add(row, *lower);
                }
              });
  RETURN_IF_ERROR(summary.status());
  const bool was_faults = is_faults();
  summary_ = *summary;
  if (was_faults != is_faults()) return Refresh(backend, query, depth);
  // With fewer keys less is folded, and by workload nothing.
  if (lower != nullptr && summary->folded().samples() > 0) {
    for (auto& [values, group] : groups) group.sums = {};
    const auto take = [&](const TypedRow& row) { groups[ValuesOf(row, upper)].sums.Add(row, upper); };
    RETURN_IF_ERROR(AskRows(backend, WithOnlyKeys(query, keys), take).status());
  }
  depth_ = depth;
  all_ = std::move(all);
  groups_ = std::move(groups);
  if (!selected_.empty()) groups_[selected_];  // It keeps its row while it is quiet.
  return absl::OkStatus();
}

std::optional<double> Overview::Value(const Sums& sums, size_t column) const {
  const Measures& total = sums.mix.total();
  if (column == kShare) return total.CostShare(all_.sums.mix.total()).value;
  if (column == kLatency) return ValueOf(total.MeanLatency());
  if (column >= kFirstKind)
    return is_faults() ? std::optional(Percent(sums.by_kind.at(column - kFirstKind), total.accesses)) : std::nullopt;
  if (column != kRate) return ValueOf(sums.mix.Share(static_cast<Mix::Part>(column - kFirstPart), summary_.source()));
  const double seconds = absl::ToDoubleSeconds(FromProto(summary_.covered()));
  return seconds > 0 ? std::optional(static_cast<double>(total.accesses) / seconds) : std::nullopt;
}

std::string Overview::HeadingOf(size_t column) const {
  if (column == kShare) return "SHARE";
  if (column == kRate) return is_faults() ? "FAULTS/s" : "ACC/s";
  if (column >= kFirstKind) return absl::AsciiStrToUpper(kKinds[column - kFirstKind]);
  return column == kLatency ? "AVG" : std::string(Mix::kNames[column - kFirstPart]);
}

std::vector<size_t> Overview::Columns(size_t width) const {
  std::vector<size_t> columns;
  size_t needed = kLeastNameWidth + BarWidth(width);
  for (size_t column = 0; column < kAllColumns; ++column) {
    const std::optional<double> value = Value(all_.sums, column);
    if (!value || (column == ColumnOf(Mix::Part::kElsewhere) && *value == 0)) continue;
    columns.push_back(column);
    needed += CellWidth(HeadingOf(column));
  }
  for (const size_t column : kLeastNeeded) {
    if (needed > width && column != sort_column_ && std::erase(columns, column) > 0)
      needed -= CellWidth(HeadingOf(column));
  }
  return columns;
}

size_t Overview::SortColumn() const { return Value(all_.sums, sort_column_) ? sort_column_ : kShare; }

void Overview::MoveSort(int steps) {
  const std::vector<size_t> columns = Columns(~size_t{0});
  const auto count = static_cast<ptrdiff_t>(columns.size());
  sort_column_ =
      columns[((std::ranges::find(columns, SortColumn()) - columns.begin() + steps) % count + count) % count];
}

bool Overview::SortBy(absl::string_view heading) {
  for (size_t column = 0; column < kAllColumns; ++column) {
    if (!absl::EqualsIgnoreCase(heading, column == kRate ? "rate" : HeadingOf(column))) continue;
    sort_column_ = column;
    return true;
  }
  return false;
}

void Overview::SetSearch(absl::string_view text) {
  search_ = absl::AsciiStrToLower(text);
  if (SelectedIndex(Upper()) == 0) selected_.clear();
}

bool Overview::Matches(const std::string& text) const {
  return search_.empty() || absl::StrContains(absl::AsciiStrToLower(text), search_);
}

size_t Overview::SelectedIndex(const std::vector<Entry>& upper) const {
  const auto found = std::ranges::find_if(upper.begin() + 1, upper.end(),
                                          [&](const Entry& entry) { return *entry.values == selected_; });
  return found == upper.end() ? 0 : found - upper.begin();
}

void Overview::MoveSelection(int steps) {
  const std::vector<Entry> upper = Upper();
  const ptrdiff_t to =
      std::clamp<ptrdiff_t>(static_cast<ptrdiff_t>(SelectedIndex(upper)) + steps, 0, std::ssize(upper) - 1);
  selected_ = to == 0 ? Values() : *upper[to].values;
}

std::string Overview::SelectedLabel() const {
  const auto group = groups_.find(selected_);
  return group == groups_.end() ? "" : TextOf(selected_, group->second.sums.label);
}

std::string Overview::FirstFunction() const {
  const bool is_upper = kDepths.at(depth_).first == &kFunctions;
  if (is_upper && !selected_.empty()) return selected_[0];
  for (const Entry& entry : is_upper ? Upper() : Lower()) {
    if (entry.values != nullptr && IsKnown(entry.values->front())) return entry.values->front();
  }
  return "";
}

std::vector<Overview::Entry> Overview::Sorted(std::vector<Entry> entries) const {
  const size_t column = SortColumn();
  // A share of a handful of samples says little, so such rows go last.
  constexpr uint64_t kTooFewSamples = 10;
  std::ranges::stable_sort(entries, std::greater(), [&](const Entry& entry) {
    const bool telling = column < kLatency || entry.sums->mix.total().samples >= kTooFewSamples;
    return std::tuple(telling, Value(*entry.sums, column), Value(*entry.sums, kShare));
  });
  return entries;
}

// A row is also listed for the sake of one of its parts.
std::vector<Overview::Entry> Overview::Upper() const {
  std::vector<Entry> entries;
  for (const auto& [values, group] : groups_) {
    std::string text = TextOf(values, group.sums.label);
    const auto matches = [&](const auto& part) { return Matches(TextOf(part.first, part.second.label)); };
    if (Matches(text) || std::ranges::any_of(group.parts, matches))
      entries.push_back({&values, std::move(text), &group.sums});
  }
  entries = Sorted(std::move(entries));
  entries.insert(entries.begin(), {nullptr, "(all)", &all_.sums});
  return entries;
}

std::vector<Overview::Entry> Overview::Lower() const {
  const auto group = groups_.find(selected_);
  std::vector<Entry> entries;
  for (const auto& [values, sums] : (group == groups_.end() ? all_ : group->second).parts) {
    entries.push_back({&values, TextOf(values, sums.label), &sums});
  }
  const auto misses = [&](const Entry& entry) { return !Matches(entry.text); };
  if (group == groups_.end() || !Matches(SelectedLabel())) std::erase_if(entries, misses);
  return Sorted(std::move(entries));
}

// Where the row's latency goes, or its faults.
Line Overview::BarOf(const Sums& sums, size_t width, bool has_colors) const {
  std::vector<uint64_t> parts(sums.by_kind.begin(), sums.by_kind.end());
  if (!is_faults()) {
    parts.resize(Mix::kPlaceCount);
    for (size_t place = 0; place < parts.size(); ++place) parts[place] = sums.mix.Cycles(static_cast<Mix::Part>(place));
  }
  const absl::string_view letters = is_faults() ? "HASMF" : "123PMR?";
  const uint64_t total = std::accumulate(parts.begin(), parts.end(), uint64_t{0});
  Line bar;
  uint64_t so_far = 0;
  for (size_t part = 0, drawn = 0; part < parts.size(); ++part) {
    so_far += parts[part];
    const auto end = static_cast<size_t>(std::lround(Ratio(so_far, total) * static_cast<double>(width)));
    const size_t cells = end - std::exchange(drawn, end);
    bar.push_back({has_colors ? Bar(1, cells) : std::string(cells, letters[part]), PartStyle(part)});
  }
  return bar;
}

std::vector<Line> Overview::RenderList(const std::string& title, const std::vector<Entry>& entries,
                                       std::optional<size_t> selected, size_t width, size_t rows,
                                       bool has_colors) const {
  const std::vector<size_t> columns = Columns(width);
  const size_t bar_width = is_faults() || all_.sums.mix.total().weight > 0 ? BarWidth(width) : 0;
  size_t used = bar_width == 0 ? 0 : bar_width + 2;
  for (const size_t column : columns) used += CellWidth(HeadingOf(column));
  const size_t name_width = std::min(width - std::min(width, used), kWidestName);
  const auto cell = [&](const std::string& text, size_t column) {
    return Fit(text, CellWidth(HeadingOf(column)), /*right_aligned=*/true);
  };

  std::vector<Line> lines = {{{Fit(title, name_width, /*right_aligned=*/false), Style::kHeading}}};
  for (const size_t column : columns) {
    // The headings are the bars' legend.
    const size_t part = column - (column >= kFirstKind ? kFirstKind : kFirstPart);
    lines[0].push_back({cell((column == SortColumn() ? "*" : "") + HeadingOf(column), column),
                        has_colors && part < Mix::kPlaceCount ? PartStyle(part) : Style::kHeading});
  }
  if (bar_width > 0) lines[0].push_back({is_faults() ? "  FAULTS" : "  LATENCY", Style::kHeading});
  const size_t first = selected.value_or(0) < rows ? 0 : *selected - rows + 1;
  for (size_t i = first; i < std::min(entries.size(), first + rows); ++i) {
    std::string text = Fit(entries[i].text, name_width, /*right_aligned=*/false);
    for (const size_t column : columns) text += cell(ValueText(Value(*entries[i].sums, column), column), column);
    Line& line = lines.emplace_back(Line{{text, i == selected ? Style::kSelected : Style::kPlain}, {"  "}});
    for (Span& span : BarOf(*entries[i].sums, bar_width, has_colors)) line.push_back(std::move(span));
  }
  return lines;
}

std::vector<Line> Overview::Render(size_t width, size_t height, bool shows_selection, bool has_colors) const {
  const auto [upper_dimension, lower_dimension] = kDepths.at(depth_);
  const std::vector<Entry> upper = Upper();
  const size_t rows = std::max<size_t>(height, 5) - 3;
  const size_t upper_rows =
      lower_dimension == nullptr ? rows + 2 : std::min(upper.size(), std::max<size_t>(rows / 2, 1));
  std::vector<Line> lines =
      RenderList(std::string(upper_dimension->title), upper,
                 shows_selection ? std::optional(SelectedIndex(upper)) : std::nullopt, width, upper_rows, has_colors);
  if (lower_dimension == nullptr) return lines;
  lines.emplace_back();
  const std::string title = absl::StrCat(lower_dimension->title, selected_.empty() ? "" : " in ", SelectedLabel());
  for (Line& line : RenderList(title, Lower(), std::nullopt, width, rows - upper_rows, has_colors))
    lines.push_back(std::move(line));
  return lines;
}

}  // namespace memd
