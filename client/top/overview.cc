#include "client/top/overview.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/short_name.h"
#include "base/status_macros.h"
#include "client/render/ledger_text.h"

namespace memd {
namespace {

Overview::Values ValuesOf(const TypedRow& row, const Dimension& dimension) {
  Overview::Values values;
  for (const absl::string_view key : absl::StrSplit(dimension.keys, ',')) values.push_back(row[key]);
  return values;
}

std::string TextOf(const Dimension& dimension, Overview::Values values, const Votes& label) {
  if (!dimension.is_task) values[0] = ShortName(values[0]);
  if (&dimension == &kFields) return IsKnown(values[0]) ? values[0] : ShortName(values[1]);
  if (const std::string more = label.Winner(); IsKnown(more)) values.push_back(more);
  if (values.size() > 1 && (!IsKnown(values[0]) || values[0] == values[1])) values.erase(values.begin());
  return absl::StrJoin(values, "  ");
}

bool IsFolded(const Overview::Values& values) { return std::ranges::count(values, kFoldedText) > 0; }

}  // namespace

void Overview::Sums::Add(const Partition& partition, const TypedRow& row, const Dimension& dimension) {
  breakdown.Add(partition, row);
  if (!dimension.label.empty()) label.Add(row[dimension.label], row.measures().samples);
}

absl::StatusOr<Overview::Lists> Overview::Ask(Backend& backend, const v1::QueryRequest& query, const Dimension& upper,
                                              const Dimension* lower, const Partition& partition) {
  const v1::QueryRequest for_upper =
      WithOnlyKeys(query, absl::StrCat(upper.keys, ",", upper.label, ",", partition.keys));
  Lists lists;
  lists.upper = &upper;
  lists.lower = lower;
  const auto take_upper = [&](const TypedRow& row) {
    for (Group* group : {&lists.all, &lists.groups[ValuesOf(row, upper)]}) group->sums.Add(partition, row, upper);
  };
  const auto take_both = [&](const TypedRow& row) {
    take_upper(row);
    if (lower == nullptr) return;
    for (Group* group : {&lists.all, &lists.groups[ValuesOf(row, upper)]})
      group->parts[ValuesOf(row, *lower)].Add(partition, row, *lower);
  };
  ASSIGN_OR_RETURN(lists.summary,
                   AskRows(backend, WithKeys(for_upper, lower == nullptr ? "" : lower->keys), take_both));
  if (&Partition::Of(lists.summary.source()) != &partition) return lists;

  // With fewer keys, a daemon answers from a more exact table.
  if (lower != nullptr && (IsThinned(lists.summary) || lists.summary.folded().samples() > 0)) {
    lists.all.sums = {};
    for (auto& [values, group] : lists.groups) group.sums = {};
    RETURN_IF_ERROR(AskRows(backend, OverTimeOf(lists.summary, for_upper), take_upper).status());
  }
  if (IsCpuTime(lists.summary) && !CountsWrites(lists.summary)) {
    ASSIGN_OR_RETURN(lists.own_time, OwnCpuTime::Ask(backend, WithOnlyKeys(query, upper.keys), lists.summary));
  }
  return lists;
}

absl::Status Overview::Refresh(Backend& backend, const v1::QueryRequest& query, const Dimension& upper,
                               const Dimension* lower) {
  // The keys depend on the source, which only an answer tells. Any daemon knows those of a PMU.
  const Partition& expected = Partition::Of(lists_.summary.source());
  ASSIGN_OR_RETURN(Lists lists, Ask(backend, query, upper, lower, expected));
  if (const Partition& found = Partition::Of(lists.summary.source()); &found != &expected) {
    ASSIGN_OR_RETURN(lists, Ask(backend, query, upper, lower, found));
  }

  lists_ = std::move(lists);
  if (!selected_.empty()) lists_.groups[selected_];  // It keeps its row while it is quiet.
  columns_.SetSource(lists_.summary, All().row);
  return absl::OkStatus();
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
  const auto group = lists_.groups.find(selected_);
  return group == lists_.groups.end() ? "" : TextOf(*lists_.upper, selected_, group->second.sums.label);
}

std::string Overview::FirstFunction() const {
  const bool is_upper = lists_.upper == &kFunctions;
  if (!is_upper && lists_.lower != &kFunctions) return "";
  if (is_upper && !selected_.empty()) return selected_[0];
  for (const Entry& entry : is_upper ? Upper() : Lower()) {
    if (entry.values != nullptr && IsKnown(entry.values->front())) return entry.values->front();
  }
  return "";
}

std::vector<Overview::Entry> Overview::Sorted(std::vector<Entry> entries) const {
  std::ranges::stable_sort(entries, [&](const Entry& a, const Entry& b) { return columns_.IsBefore(a.row, b.row); });
  return entries;
}

Overview::Entry Overview::All() const {
  return {nullptr, {"(all)", &lists_.all.sums.breakdown, lists_.own_time.Total()}};
}

// A row is also listed for the sake of one of its parts.
std::vector<Overview::Entry> Overview::Upper() const {
  std::vector<Entry> entries;
  for (const auto& [values, group] : lists_.groups) {
    std::string text = TextOf(*lists_.upper, values, group.sums.label);
    const auto matches = [&](const auto& part) {
      return Matches(TextOf(*lists_.lower, part.first, part.second.label));
    };
    if (Matches(text) || std::ranges::any_of(group.parts, matches))
      entries.push_back({&values,
                         {std::move(text), &group.sums.breakdown, lists_.own_time.Of(values), IsFolded(values),
                          !lists_.upper->is_task}});
  }
  entries = Sorted(std::move(entries));
  entries.insert(entries.begin(), All());
  return entries;
}

std::vector<Overview::Entry> Overview::Lower() const {
  const auto group = lists_.groups.find(selected_);
  const bool is_all = group == lists_.groups.end();
  const Measures own_time = is_all ? lists_.own_time.Total() : lists_.own_time.Of(selected_);
  std::vector<Entry> entries;
  for (const auto& [values, sums] : (is_all ? lists_.all : group->second).parts)
    entries.push_back(
        {&values,
         {TextOf(*lists_.lower, values, sums.label), &sums.breakdown, own_time, IsFolded(values), /*is_code=*/true}});
  if (is_all || !Matches(SelectedLabel()))
    std::erase_if(entries, [&](const Entry& entry) { return !Matches(entry.row.text); });
  return Sorted(std::move(entries));
}

std::vector<Line> Overview::RenderList(const std::string& title, const std::vector<Entry>& entries,
                                       std::optional<size_t> selected, size_t width, size_t rows,
                                       bool has_colors) const {
  std::vector<Line> lines = {columns_.HeadingLine(title, width, has_colors)};
  const size_t first = selected.value_or(0) < rows ? 0 : *selected - rows + 1;
  for (size_t i = first; i < std::min(entries.size(), first + rows); ++i)
    lines.push_back(
        columns_.RowLine(entries[i].row, i == selected ? Style::kSelected : Style::kPlain, width, has_colors));
  return lines;
}

std::vector<Line> Overview::Render(const Canvas& canvas) const {
  const auto& [width, height, has_colors, shows_selection, hint] = canvas;
  // Two headings and the line between the lists. Each list has at least one row.
  constexpr size_t kOtherLines = 3;

  const std::vector<Entry> upper = Upper();
  const size_t rows = std::max(height, kOtherLines + 2) - kOtherLines;
  const size_t upper_rows = lists_.lower == nullptr ? rows + kOtherLines - 1 : std::min(upper.size(), rows / 2);
  std::vector<Line> lines =
      RenderList(std::string(lists_.upper->title), upper,
                 shows_selection ? std::optional(SelectedIndex(upper)) : std::nullopt, width, upper_rows, has_colors);
  if (lists_.lower == nullptr) return lines;
  lines.push_back({{hint, Style::kFaint}});
  const std::string title = absl::StrCat(lists_.lower->title, selected_.empty() ? "" : " in ", SelectedLabel());
  for (Line& line : RenderList(title, Lower(), std::nullopt, width, rows - upper_rows, has_colors))
    lines.push_back(std::move(line));
  return lines;
}

}  // namespace memd
