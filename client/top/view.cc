#include "client/top/view.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/printable.h"
#include "base/times.h"
#include "client/debug/enrich.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/top/keys.h"
#include "client/views/pages.h"
#include "profile/analysis/analyses.h"

namespace memd {
namespace {

struct Tab {
  absl::string_view name;
  // How many steps of the drill-down apply to it. A line's verdict and a mapping's advice are about all functions that
  // use them, and NUMA and Diff list functions themselves.
  size_t depth;
};
enum TabIndex : uint8_t { kOverview, kSharing, kLatency, kTlb, kNuma, kDiff, kAnnotate };
constexpr Tab kTabs[] = {{"Top", 3},  {"Sharing", 2}, {"Latency", 3}, {"TLB", 2},
                         {"NUMA", 2}, {"Diff", 2},    {"Annotate", 2}};
// The step of the drill-down that chooses a function.
constexpr size_t kFunctionStep = 2;

constexpr int kPageRows = 10;      // For PgUp and PgDn: about one list on 24 lines.
constexpr int kLongStep = 30;      // For { and }: five minutes by default.
constexpr uint32_t kTabRows = 20;  // The limit of the other tabs' reports.

Page HelpPage(const Partition& partition) {
  Page page;
  page.AddTable({{"key"}, {"does"}}, {{"up, down, PgUp, PgDn", "Select a row, or scroll; also k and j"},
                                      {"enter, backspace", "Drill down to process, function and data; go back"},
                                      {"left, right", "Sort by another column"},
                                      {"1 to 7, tab", "Choose a view; Diff compares with the time just before"},
                                      {"/", "Filter as you type; enter keeps the text, escape drops it"},
                                      {"space", "Freeze, or go live again"},
                                      {"[ and ]", "Step through history; { and } take 30 steps"},
                                      {"end", "Go to the present, or to all of a file"}});
  const bool is_cpu_time = partition.cost == v1::Abilities::COST_CPU_TIME;
  page.Notes(std::vector{absl::StrCat(
      "SHARE is of all ", partition.cost_name, ", which the timeline shows too. ",
      is_cpu_time ? absl::StrCat("OF CPU is of all CPU time of the workload or process. ", kCeilingNote, " ") : "",
      partition.legend, " ~ marks a rough value, < an upper bound, and ? too few samples.")});
  return page;
}

template <typename Report>
absl::StatusOr<Page> PageOr(const absl::StatusOr<Report>& report) {
  return report.ok() ? absl::StatusOr<Page>(PageOf(*report)) : report.status();
}

// The same length of time, just before.
v1::QueryRequest Earlier(v1::QueryRequest query, const v1::Summary& shown) {
  const absl::Duration length = FromProto(shown.end()) - FromProto(shown.start());
  *query.mutable_until() = query.since();
  if (query.since().has_time()) {
    *query.mutable_since()->mutable_time() = ToProto(FromProto(query.since().time()) - length);
  } else {
    *query.mutable_since()->mutable_ago() = ToProto(FromProto(query.since().ago()) + length);
  }
  return query;
}

}  // namespace

v1::QueryRequest TopView::QueryAt(size_t depth) const {
  v1::QueryRequest query = query_;
  time_.Apply(query);
  auto& filters = *query.mutable_filters();
  for (size_t i = 0; i < std::min(depth, path_.size()); ++i) {
    const std::vector<std::string> keys = absl::StrSplit(overview_.UpperAt(i).keys, ',');
    for (size_t k = 0; k < path_[i].values.size(); ++k) {
      filters.erase(std::ranges::remove(filters, keys[k], &v1::Filter::key).begin(), filters.end());
      filters.Add()->set_key(keys[k]);
      filters.rbegin()->set_value(path_[i].values[k]);
    }
  }
  return query;
}

absl::StatusOr<Page> TopView::AskTab() {
  v1::AnalysisRequest request;
  *request.mutable_query() = QueryAt(kTabs[tab_].depth);
  request.mutable_query()->set_limit(kTabRows);
  if (tab_ == kLatency) {
    // Its rows are those of the last choice.
    for (size_t i = 0; i < path_.size(); ++i) {
      if (!path_[i].values.empty()) *request.mutable_query() = WithOnlyKeys(request.query(), overview_.UpperAt(i).keys);
    }
    request.mutable_query()->set_limit(kTabRows);
    return PageOr(AnalyzeLatency(request, backend_));
  }
  if (tab_ == kTlb) return PageOr(AnalyzeTlb(request, backend_));
  if (tab_ == kNuma) return PageOr(AnalyzeNuma(request, backend_));
  if (tab_ == kSharing) {
    absl::StatusOr<v1::SharingReport> report = AnalyzeSharing(request, backend_);
    if (report.ok()) Enrich(backend_.keys(), *report);
    return PageOr(report);
  }
  if (tab_ == kAnnotate) {
    if (function_.empty()) return absl::NotFoundError("no function with a name is listed in the first tab");
    request.set_symbol(function_);
    absl::StatusOr<v1::InstructionReport> report = AnalyzeInstructions(request, backend_);
    if (report.ok()) Enrich(backend_.keys(), *report, /*whole=*/false);
    return PageOr(report);
  }
  if (request.query().since().kind_case() == v1::Moment::KIND_NOT_SET)
    return absl::NotFoundError("choose a time with [ first");
  v1::DiffRequest sides;
  *sides.mutable_before() = Earlier(request.query(), overview_.summary());
  *sides.mutable_after() = request.query();
  return PageOr(AnalyzeDiff(sides, backend_, backend_));
}

absl::Status TopView::Refresh(size_t width) {
  is_stale_ = false;
  absl::Status status = overview_.Refresh(backend_, QueryAt(path_.size()), path_.size());
  if (status.ok()) time_.RefreshTimeline(backend_, query_, overview_.summary(), width).IgnoreError();
  if (status.ok() && tab_ != kOverview) {
    const absl::StatusOr<Page> page = AskTab();
    page_ = page.value_or(Page());
    if (!page.ok()) page_.Text(absl::StrCat("Nothing to show: ", page.status().message(), "."));
  }
  error_ = status.ok() ? "" : absl::StrCat(absl::IsUnavailable(status) ? "Trying again: " : "", status.message());
  return status;
}

void TopView::Type(int pressed) {
  if (pressed == key::kEscape) search_.clear();
  if (pressed == key::kEscape || pressed == key::kEnter) is_typing_ = false;
  // A character may have several bytes.
  while (pressed == key::kBackspace && !search_.empty()) {
    const bool is_lead = (search_.back() & 0xC0) != 0x80;  // In UTF-8, later bytes start with binary 10.
    search_.pop_back();
    if (is_lead) break;
  }
  if (pressed >= ' ') search_ += static_cast<char>(pressed);
  overview_.SetSearch(search_);
}

bool TopView::HandleTime(int pressed) {
  const v1::Summary& shown = overview_.summary();
  if (pressed == '[' || pressed == ']') {
    time_.Step(pressed == '[' ? -1 : 1, shown);
  } else if (pressed == '{' || pressed == '}') {
    time_.Step(pressed == '{' ? -kLongStep : kLongStep, shown);
  } else if (pressed == key::kEnd || (pressed == ' ' && time_.is_pinned())) {
    time_.Release();
  } else if (pressed == ' ') {
    time_.Freeze(shown);
  } else {
    return false;
  }
  return is_stale_ = true;
}

bool TopView::HandleMove(int pressed) {
  constexpr std::pair<int, int> kMoves[] = {{key::kUp, -1},
                                            {'k', -1},
                                            {key::kDown, 1},
                                            {'j', 1},
                                            {key::kPageUp, -kPageRows},
                                            {key::kPageDown, kPageRows},
                                            {key::kHome, -std::numeric_limits<int>::max()}};
  const auto* move = std::ranges::find(kMoves, pressed, &std::pair<int, int>::first);
  if (move == std::end(kMoves)) return false;
  if (tab_ == kOverview) overview_.MoveSelection(move->second);
  scroll_ = std::max<ptrdiff_t>(static_cast<ptrdiff_t>(scroll_) + move->second, 0);
  return true;
}

void TopView::Descend() {
  if (tab_ != kOverview || path_.size() + 1 == kDepths.size()) return;
  path_.push_back({overview_.selected(), overview_.SelectedLabel()});
  overview_.Select({});
  Type(key::kEscape);
  is_stale_ = true;
}

void TopView::Ascend() {
  if (tab_ != kOverview) return ShowTab(kOverview);
  if (path_.empty()) return;
  overview_.Select(path_.back().values);
  path_.pop_back();
  is_stale_ = true;
}

void TopView::ShowTab(size_t tab) {
  const bool is_within_one = path_.size() > kFunctionStep && !path_.back().values.empty();
  function_ = is_within_one ? path_.back().values[0] : overview_.FirstFunction();
  tab_ = tab % std::size(kTabs);
  scroll_ = 0;
  page_ = {};
  Type(key::kEscape);
  is_stale_ = true;
}

bool TopView::Handle(int pressed) {
  if (pressed == key::kNone) return true;
  if (pressed == key::kHangUp || (!is_typing_ && (pressed == 'q' || pressed == 'Q'))) return false;
  if (std::exchange(shows_help_, false) || (pressed < 0 && HandleMove(pressed))) return true;
  if (is_typing_ || (pressed == key::kEscape && !search_.empty())) {
    Type(pressed);
  } else if (pressed >= '1' && pressed < '1' + std::ssize(kTabs)) {
    ShowTab(pressed - '1');
  } else if (pressed == '\t' || pressed == key::kBackTab) {
    ShowTab(tab_ + (pressed == '\t' ? 1 : std::size(kTabs) - 1));
  } else if (pressed == key::kEnter) {
    Descend();
  } else if (pressed == key::kBackspace || pressed == key::kEscape) {
    Ascend();
  } else if (pressed == key::kLeft || pressed == '<' || pressed == key::kRight || pressed == '>' || pressed == 's') {
    overview_.columns().MoveSort(pressed == key::kLeft || pressed == '<' ? -1 : 1);
  } else if (!HandleTime(pressed) && !HandleMove(pressed)) {
    is_typing_ = pressed == '/';
    shows_help_ = pressed == '?' || pressed == 'h';
  }
  return true;
}

std::vector<Line> TopView::Header() const {
  const v1::Summary& summary = overview_.summary();
  const std::string range =
      summary.has_start() ? absl::StrCat(Rounded(FromProto(summary.covered())), " to ", TimeText(summary.end()), "  ")
                          : "";
  std::string counts = absl::StrCat(range, WithCommas(summary.total().samples()), " samples");
  if (IsThinned(summary)) absl::StrAppend(&counts, " (", WithCommas(summary.row_samples()), " with detail)");
  absl::StrAppend(&counts, ", ", WithCommas(summary.ledger().lost() + summary.ledger().overrun()), " lost");
  if (summary.folded().samples() > 0)
    absl::StrAppend(&counts, ", ", Tenths(FoldedPercent(summary)), "% folded by memd 0.3");
  if (IsCpuTime(summary)) counts += "; times are ceilings on a gain";

  const std::vector<std::string> warnings = Warnings(summary.source(), summary.ledger());
  std::string notice = summary.total().samples() == 0 ? "No samples in this time." : overview_.columns().SortNotice();
  if (!warnings.empty()) notice = warnings.front();
  if (!error_.empty()) notice = error_;
  return {{{SourceText(summary.source()), Style::kTitle}},
          {{time_.is_pinned() ? "FROZEN  " : "", Style::kWarning}, {counts}},
          {{notice, Style::kWarning}}};
}

Line TopView::TabLine() const {
  Line line;
  for (size_t tab = 0; tab < std::size(kTabs); ++tab) {
    line.push_back(
        {absl::StrCat(" ", tab + 1, " ", kTabs[tab].name, " "), tab == tab_ ? Style::kSelected : Style::kHelp});
  }
  return line;
}

std::vector<Line> TopView::Body(size_t width, size_t height, bool has_colors) const {
  if (shows_help_) return LayOut(HelpPage(Partition::Of(overview_.summary().source())), width);
  if (tab_ == kOverview) return overview_.Render(width, height, /*shows_selection=*/true, has_colors);
  std::vector<Line> lines = LayOut(page_, width);
  std::erase_if(lines, [&](const Line& line) {
    return !line.empty() && line[0].style == Style::kPlain &&
           !absl::StrContains(absl::AsciiStrToLower(TextOf(line)), absl::AsciiStrToLower(search_));
  });
  scroll_ = std::min(scroll_, lines.size() - std::min(lines.size(), height));
  lines.erase(lines.begin(), lines.begin() + static_cast<ptrdiff_t>(scroll_));
  return lines;
}

Line TopView::Footer(size_t width) const {
  if (is_typing_) return {{"Filter: ", Style::kHelp}, {Printable(search_)}, {" ", Style::kSelected}};
  if (!search_.empty()) return {{"Filter: ", Style::kHelp}, {Printable(search_)}, {"   esc: clear", Style::kHelp}};
  const std::string all_keys = "enter: drill down  /: filter  space: freeze  [ ]: time  ?: help  q: quit";
  return {{width < all_keys.size() ? "?: help  q: quit" : all_keys, Style::kHelp}};
}

std::vector<Line> TopView::Render(size_t width, size_t height, bool has_colors) const {
  std::vector<Line> lines = Header();
  // The path goes before any notice, so that a list is never taken for more than it covers.
  std::vector<std::string> labels;
  for (size_t i = 0; i < std::min(path_.size(), kTabs[tab_].depth); ++i)
    labels.push_back(path_[i].values.empty() ? "(all)" : path_[i].label);
  if (!labels.empty()) lines.back().insert(lines.back().begin(), {absl::StrJoin(labels, " > ") + "  ", Style::kTitle});
  lines.insert(lines.end() - 1, {time_.RenderTimeline(overview_.summary(), width), TabLine()});
  for (Line& line : Body(width, height - std::min(height, lines.size() + 1), has_colors))
    lines.push_back(std::move(line));
  lines.resize(height);
  if (height > 0) lines.back() = Footer(width);
  for (Line& line : lines) line = Fit(line, width);
  return lines;
}

}  // namespace memd
