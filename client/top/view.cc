#include "client/top/view.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/render/answer_rows.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/render/text.h"
#include "profile/times.h"

namespace memd {
namespace {

// The columns: these three, and then one for each part of the mix.
constexpr size_t kShare = 0, kRate = 1, kLatency = 2, kFirstPart = 3;
constexpr size_t kColumnCount = kFirstPart + Mix::kPartCount;
constexpr size_t kLeastNameWidth = 16;

constexpr size_t ColumnOf(Mix::Part part) { return kFirstPart + static_cast<size_t>(part); }

// On a narrow screen, the first of these to go.
constexpr size_t kLeastNeeded[] = {ColumnOf(Mix::Part::kElsewhere), kRate,
                                   ColumnOf(Mix::Part::kHitm),      ColumnOf(Mix::Part::kL2),
                                   ColumnOf(Mix::Part::kL3),        ColumnOf(Mix::Part::kRemote),
                                   ColumnOf(Mix::Part::kPeer),      ColumnOf(Mix::Part::kL1),
                                   ColumnOf(Mix::Part::kTlbMiss),   ColumnOf(Mix::Part::kRam)};

size_t CellWidth(const std::string& heading) { return std::max<size_t>(heading.size() + 2, 6); }

}  // namespace

std::string TopView::QueryKeys() { return absl::StrCat("workload,dso,symbol,", absl::StrJoin(Mix::kKeys, ",")); }

void TopView::Show(const v1::Answer& answer) {
  summary_ = answer.summary();
  all_ = {};
  workloads_.clear();
  error_.clear();
  for (const v1::Row& row : answer.rows()) {
    Mix mix;
    mix.Add(row);
    const std::string& dso = row.values(1);
    const std::string& symbol = row.values(2);
    const std::string function = symbol == dso ? symbol : absl::StrCat(symbol, "  ", dso);
    for (Workload* workload : {&all_, &workloads_[row.values(0)]}) {
      workload->mix += mix;
      workload->functions[function] += mix;
    }
  }
  if (selected_) workloads_[*selected_];  // It keeps its row while it is quiet.
}

std::optional<double> TopView::Value(const Mix& mix, size_t column) const {
  if (column == kShare) return CostShare(mix.total(), all_.mix.total());
  if (column == kLatency) return MeanLatency(mix.total());
  if (column != kRate) return mix.Share(static_cast<Mix::Part>(column - kFirstPart), summary_.source());
  const double seconds = absl::ToDoubleSeconds(FromProto(summary_.covered()));
  return seconds > 0 ? std::optional(static_cast<double>(mix.total().accesses) / seconds) : std::nullopt;
}

std::string TopView::Heading(size_t column) const {
  if (column == kShare) return "SHARE";
  if (column == kRate) return summary_.source().kind() == "faults" ? "FAULTS/s" : "ACC/s";
  return column == kLatency ? "AVG" : std::string(kMixHeadings[column - kFirstPart]);
}

std::vector<size_t> TopView::Columns(size_t width) const {
  std::vector<size_t> columns;
  size_t needed = kLeastNameWidth;
  for (size_t column = 0; column < kColumnCount; ++column) {
    const std::optional<double> value = Value(all_.mix, column);
    if (!value || (column == ColumnOf(Mix::Part::kElsewhere) && *value == 0)) continue;
    columns.push_back(column);
    needed += CellWidth(Heading(column));
  }
  for (const size_t column : kLeastNeeded) {
    if (needed > width && column != sort_column_ && std::erase(columns, column) > 0)
      needed -= CellWidth(Heading(column));
  }
  return columns;
}

size_t TopView::SortColumn() const { return Value(all_.mix, sort_column_) ? sort_column_ : kShare; }

void TopView::MoveSort(int steps) {
  const std::vector<size_t> columns = Columns(~size_t{0});
  const auto count = static_cast<ptrdiff_t>(columns.size());
  sort_column_ =
      columns[((std::ranges::find(columns, SortColumn()) - columns.begin() + steps) % count + count) % count];
}

bool TopView::SortBy(absl::string_view heading) {
  for (size_t column = 0; column < kColumnCount; ++column) {
    if (!absl::EqualsIgnoreCase(heading, column == kRate ? "rate" : Heading(column))) continue;
    sort_column_ = column;
    return true;
  }
  return false;
}

ptrdiff_t TopView::SelectedIndex(const std::vector<Entry>& workloads) const {
  if (!selected_) return 0;
  return std::ranges::find(workloads.begin() + 1, workloads.end(), *selected_, &Entry::name) - workloads.begin();
}

void TopView::MoveSelection(int steps) {
  const std::vector<Entry> entries = Workloads();
  const ptrdiff_t to = std::clamp<ptrdiff_t>(SelectedIndex(entries) + steps, 0, std::ssize(entries) - 1);
  selected_ = to == 0 ? std::nullopt : std::optional(entries[to].name);
}

std::vector<TopView::Entry> TopView::Sorted(std::vector<Entry> entries) const {
  const size_t column = SortColumn();
  // A share of a handful of samples says little, so such rows go last.
  constexpr uint64_t kTooFewSamples = 10;
  std::ranges::stable_sort(entries, std::greater(), [&](const Entry& entry) {
    const bool telling = column < kLatency || entry.mix.total().samples >= kTooFewSamples;
    return std::tuple(telling, Value(entry.mix, column), Value(entry.mix, kShare));
  });
  return entries;
}

std::vector<TopView::Entry> TopView::Workloads() const {
  std::vector<Entry> entries;
  for (const auto& [name, workload] : workloads_) entries.push_back({name, workload.mix});
  entries = Sorted(std::move(entries));
  entries.insert(entries.begin(), {"(all)", all_.mix});
  return entries;
}

std::vector<TopView::Entry> TopView::Functions() const {
  std::vector<Entry> entries;
  for (const auto& [name, mix] : (selected_ ? workloads_.at(*selected_) : all_).functions)
    entries.push_back({name, mix});
  return Sorted(std::move(entries));
}

void TopView::RenderPane(const std::string& title, const std::vector<Entry>& entries, std::optional<size_t> selected,
                         size_t width, size_t rows, std::vector<Line>& lines) const {
  const std::vector<size_t> columns = Columns(width);
  const auto line = [&](const std::string& name, const auto& cell) {
    std::string cells;
    for (const size_t column : columns) cells += Fit(cell(column), CellWidth(Heading(column)), /*right_aligned=*/true);
    constexpr size_t kWidestName = 72;  // Further from their names, the numbers are hard to follow.
    return Fit(name, std::min(width - std::min(width, cells.size()), kWidestName), /*right_aligned=*/false) + cells;
  };
  lines.push_back({line(title, [&](size_t column) { return (column == SortColumn() ? "*" : "") + Heading(column); }),
                   Style::kHeading});
  const size_t first = selected.value_or(0) < rows ? 0 : *selected - rows + 1;
  for (size_t i = first; i < std::min(entries.size(), first + rows); ++i) {
    const auto cell = [&](size_t column) -> std::string {
      const std::optional<double> value = Value(entries[i].mix, column);
      if (!value) return "-";
      return column == kRate || *value >= 999 ? Abbreviated(*value) : Tenths(value);
    };
    lines.push_back({line(entries[i].name, cell), i == selected ? Style::kSelected : Style::kPlain});
  }
}

std::string TopView::Notice() const {
  if (!error_.empty()) return error_;
  const std::vector<std::string> warnings = Warnings(summary_.source(), summary_.ledger());
  if (!warnings.empty()) return warnings.front();
  if (summary_.total().samples() == 0) return "No samples in this time.";
  return "";
}

std::vector<TopView::Line> TopView::Render(size_t width, size_t height, bool interactive) const {
  std::vector<Line> lines = {{SourceText(summary_.source()), Style::kTitle}};
  const std::string range = summary_.has_start() ? absl::StrCat(Rounded(FromProto(summary_.covered())), " to ",
                                                                TimeText(summary_.end()), "  ")
                                                 : "";
  lines.push_back({absl::StrCat(frozen_ ? "FROZEN  " : "", range, WithCommas(summary_.total().samples()), " samples, ",
                                WithCommas(summary_.ledger().lost() + summary_.ledger().overrun()), " lost")});
  if (const std::string notice = Notice(); !notice.empty()) {
    lines.push_back({notice, Style::kWarning});
  } else {
    lines.push_back(
        {summary_.source().kind() == "faults" ? "Page faults have no level, snoop, TLB result or latency." : ""});
  }

  const std::vector<Entry> workloads = Workloads();
  const size_t other_lines = lines.size() + 3 + (interactive ? 1 : 0);
  const size_t rows = std::max(height, other_lines + 2) - other_lines;
  const size_t workload_rows = std::min(workloads.size(), std::max<size_t>(rows * 2 / 5, 1));
  const size_t selected = SelectedIndex(workloads);
  RenderPane("WORKLOAD", workloads, interactive ? std::optional(selected) : std::nullopt, width, workload_rows, lines);
  lines.emplace_back();
  RenderPane(selected_ ? absl::StrCat("FUNCTION in ", *selected_) : "FUNCTION", Functions(), std::nullopt, width,
             rows - workload_rows, lines);
  if (interactive && height > 0) {
    lines.resize(height - 1);
    lines.push_back({"up/down: workload   left/right: sort   space: freeze   q: quit", Style::kHelp});
  }
  lines.resize(std::min(lines.size(), height));
  for (Line& line : lines) line.text = Fit(line.text, width, /*right_aligned=*/false);
  return lines;
}

}  // namespace memd
