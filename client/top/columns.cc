#include "client/top/columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/times.h"
#include "client/render/estimates.h"
#include "client/render/ledger_text.h"
#include "client/render/text.h"
#include "profile/analysis/rows.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

// Columns give way before names get narrower than this.
constexpr size_t kLeastNameWidth = 28;
// Further from their names, the numbers are hard to follow.
constexpr size_t kWidestName = 64;
constexpr absl::string_view kBarGap = "  ";
// Above that of any part.
constexpr int kEssential = 100;

size_t BarWidth(size_t screen_width) {
  constexpr size_t kNarrowScreen = 70, kWideScreen = 110, kShortBar = 10, kLongBar = 16;
  return screen_width < kNarrowScreen ? 0 : (screen_width < kWideScreen ? kShortBar : kLongBar);
}

}  // namespace

// With room for a space and the mark of the sort column.
size_t TopColumns::Column::width() const {
  constexpr size_t kLeastWidth = 6;  // For " ~100k".
  return std::max(heading.size() + 2, kLeastWidth + (kind == Kind::kRate ? 1 : 0));
}

std::vector<TopColumns::Column> TopColumns::ColumnsOf(const Partition& partition) {
  using enum Column::Kind;
  std::vector<Column> columns = {{kShare, "SHARE", "share", kEssential}, {kMargin, "", "", 1}};
  if (partition.cost == Abilities::COST_CPU_TIME) {
    columns.insert(columns.end(), {{kRate, "TIME/s", "rate", 6}, {kOwnShare, "OF CPU", "cpu", kEssential}});
  } else if (partition.cost == Abilities::COST_FAULTS) {
    columns.push_back({kRate, "FAULTS/s", "rate", 5});
  } else {
    columns.insert(columns.end(), {{kRate, "ACC/s", "rate", 5}, {kLatency, "AVG", "avg", kEssential}});
  }
  for (size_t i = 0; i < partition.parts.size(); ++i)
    columns.push_back({kPart, partition.parts[i].heading, partition.parts[i].name, partition.parts[i].priority, i});
  return columns;
}

std::vector<std::string> TopColumns::SortNames() {
  std::vector<std::string> names;
  for (const Partition& partition : Partition::All()) {
    for (const Column& column : ColumnsOf(partition)) {
      const std::string name = absl::AsciiStrToLower(column.name);
      if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

void TopColumns::SetSource(const v1::Summary& summary, const Row& all) {
  source_ = summary.source();
  partition_ = &Partition::Of(source_);
  total_ = all.sums->total();
  seconds_ = absl::ToDoubleSeconds(FromProto(summary.covered()));
  columns_ = ColumnsOf(*partition_);
  std::erase_if(columns_, [&](const Column& column) {
    const std::optional<Estimate> value = ValueAt(column, all);
    // A part of the lowest priority is one that few hosts have.
    return !value || (column.priority == 0 && value->value == 0);
  });
}

std::optional<Estimate> TopColumns::ValueAt(const Column& column, const Row& row) const {
  const Measures& own = row.sums->total();
  switch (column.kind) {
    case Column::Kind::kShare:
    case Column::Kind::kMargin:
      return own == total_ && own.samples > 0 ? Estimate{100, 0} : own.CostShare(total_);
    case Column::Kind::kRate:
      return seconds_ > 0 ? std::optional(own.Accesses(seconds_)) : std::nullopt;
    case Column::Kind::kLatency:
      return own.MeanLatency();
    case Column::Kind::kOwnShare:
      return row.own_time.accesses > 0 ? std::optional(own.AccessShare(row.own_time)) : std::nullopt;
    case Column::Kind::kPart:
      return row.sums->Share(column.part, source_);
  }
  return std::nullopt;
}

std::string TopColumns::TextAt(const Column& column, const Row& row) const {
  const std::optional<Estimate> value = ValueAt(column, row);
  if (!value) return "-";
  if (column.kind == Column::Kind::kMargin) return MarginText(*value, /*max_decimals=*/1);
  if (column.kind == Column::Kind::kRate)
    return partition_->cost == Abilities::COST_CPU_TIME ? CpuTimeText(*value) : CountText(*value);
  if (column.kind == Column::Kind::kShare) return std::string(absl::StripSuffix(ShareText(value, 1), "%"));
  if (column.kind != Column::Kind::kLatency) return PercentNumber(value);
  const std::string mean = MeanText(value);
  return mean.size() < column.width() ? mean : CountText(*value);
}

bool TopColumns::SortBy(absl::string_view name) {
  sort_name_ = absl::AsciiStrToLower(name);
  return std::ranges::count(SortNames(), sort_name_) > 0;
}

const TopColumns::Column& TopColumns::SortColumn() const {
  const auto found =
      std::ranges::find_if(columns_, [&](const Column& each) { return absl::EqualsIgnoreCase(each.name, sort_name_); });
  return found == columns_.end() ? columns_.front() : *found;
}

std::string TopColumns::SortNotice() const {
  if (total_.samples == 0 || absl::EqualsIgnoreCase(SortColumn().name, sort_name_)) return "";
  return absl::StrCat("Sorted by share: ", CannotTellKey(source_, sort_name_));
}

void TopColumns::MoveSort(int steps) {
  const auto count = std::ssize(columns_);
  ptrdiff_t index = &SortColumn() - columns_.data();
  do {
    index = ((index + steps) % count + count) % count;
  } while (columns_[index].name.empty());
  SortBy(columns_[index].name);
}

// A mean or a percentage of a handful of samples can be anything, so such columns rank by the least that it may be.
bool TopColumns::IsBefore(const Row& a, const Row& b) const {
  const Column& column = SortColumn();
  const bool is_sum = column.kind == Column::Kind::kShare || column.kind == Column::Kind::kRate;
  const auto rank = [&](const Row& row) {
    const std::optional<Estimate> value = ValueAt(column, row);
    const double least = value ? (is_sum ? value->value : std::max(value->low(), 0.0)) : -1;
    return std::tuple(!row.is_folded, least, row.sums->total().rank());
  };
  return rank(a) > rank(b);
}

TopColumns::Layout TopColumns::LayOutFor(size_t width) const {
  const bool has_bars = partition_->cost != Abilities::COST_LATENCY || total_.weight > 0;
  Layout layout{0, columns_, has_bars ? BarWidth(width) : 0};
  size_t used = layout.bar_width == 0 ? 0 : layout.bar_width + kBarGap.size();
  for (const Column& column : columns_) used += column.width();
  const auto priority = [&](const Column& each) { return each.name == SortColumn().name ? kEssential : each.priority; };
  while (used + kLeastNameWidth > width) {
    const auto least = std::ranges::min_element(layout.columns, {}, priority);
    if (priority(*least) == kEssential) break;
    used -= least->width();
    layout.columns.erase(least);
  }
  layout.name_width = std::min(width - std::min(width, used), kWidestName);
  return layout;
}

Line TopColumns::HeadingLine(const std::string& title, size_t width, bool has_colors) const {
  const Layout layout = LayOutFor(width);
  Line line = {{Fit(title, layout.name_width, /*right_aligned=*/false), Style::kHeading}};
  for (const Column& column : layout.columns) {
    // The headings are the bars' legend.
    const bool is_in_bar = column.kind == Column::Kind::kPart && column.part < partition_->bar_parts();
    line.push_back(
        {Fit(absl::StrCat(column.name == SortColumn().name ? "*" : "", column.heading), column.width(), true),
         has_colors && is_in_bar ? PartStyle(partition_->parts[column.part].color) : Style::kHeading});
  }
  if (layout.bar_width > 0) line.push_back({absl::StrCat(kBarGap, partition_->bar_heading), Style::kHeading});
  return line;
}

Line TopColumns::RowLine(const Row& row, Style style, size_t width, bool has_colors) const {
  const Layout layout = LayOutFor(width);
  // A function that does not fit loses its binary first, and then its outer namespaces.
  std::string text = row.is_code && DisplayWidth(row.text) > layout.name_width
                         ? FitKeepingEnd(row.text.substr(0, row.text.find("  ")), layout.name_width)
                         : Fit(row.text, layout.name_width, /*right_aligned=*/false);
  for (const Column& column : layout.columns) text += Fit(TextAt(column, row), column.width(), /*right_aligned=*/true);
  Line line = {{text, style}, {std::string(kBarGap)}};
  // The cost that is in no part stays blank.
  const std::vector<double> costs = row.sums->Costs(*partition_, total_);
  const double all = std::accumulate(costs.begin(), costs.end(), 0.0);
  double so_far = 0;
  for (size_t part = 0, drawn = 0; part < partition_->bar_parts(); ++part) {
    so_far += costs[part];
    const auto end = static_cast<size_t>(std::lround(Ratio(so_far, all) * static_cast<double>(layout.bar_width)));
    const size_t cells = end - std::exchange(drawn, end);
    const Partition::Part& look = partition_->parts[part];
    line.push_back({has_colors ? Bar(1, cells) : std::string(cells, look.letter), PartStyle(look.color)});
  }
  return line;
}

}  // namespace memd
