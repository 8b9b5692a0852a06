#include "client/top/view.h"

#include <algorithm>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/printable.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/commands/empty_answer.h"
#include "client/explain/finding_text.h"
#include "client/explain/findings.h"
#include "client/explain/findings_page.h"
#include "client/render/ledger_text.h"
#include "client/render/numbers.h"
#include "client/render/text.h"
#include "client/top/keys.h"

namespace memd {
namespace {

constexpr int kPageRows = 10;  // For PgUp and PgDn: about one list on 24 lines.
constexpr int kLongStep = 30;  // For { and }: five minutes by default.
constexpr uint32_t kMostFindings = 10;
constexpr absl::Duration kFindingsInterval = absl::Seconds(5);

bool HasCallers(const v1::Summary& summary) { return summary.source().abilities().stacks(); }

// "10s ending 03:10:05, 1,200 samples"
std::string CountsText(const v1::Summary& summary) {
  std::string text;
  if (summary.has_start())
    text = absl::StrCat(Rounded(FromProto(summary.covered())), " ending ", TimeText(summary.end()), ", ");
  absl::StrAppend(&text, WithCommas(summary.total().samples()), " samples");
  const uint64_t lost = summary.ledger().lost() + summary.ledger().overrun();
  if (lost > 0) absl::StrAppend(&text, ", ", WithCommas(lost), " lost");
  if (IsThinned(summary)) absl::StrAppend(&text, ", ", WithCommas(summary.row_samples()), " with detail");
  if (summary.folded().samples() > 0)
    absl::StrAppend(&text, ", ", Tenths(FoldedPercent(summary)), "% folded by memd 0.3");
  return text;
}

}  // namespace

v1::QueryRequest TopView::QueryFor(Tab tab) const {
  v1::QueryRequest query = query_;
  time_.Apply(query);
  drill_down_.Apply(IsOnlyAboutTasks(tab), query);
  return query;
}

void TopView::RefreshTab() {
  const v1::Summary& shown = overview_.summary();
  TabRequest request{QueryFor(tab_), QueryFor(Tab::kOverview), FromProto(shown.end()) - FromProto(shown.start()),
                     function_};
  // The latency tab is grouped by whatever the user chose last.
  for (const DrillDown::Step& step : drill_down_.steps()) {
    if (tab_ == Tab::kLatency && !step.values.empty())
      request.query = WithOnlyKeys(request.query, step.dimension->keys);
  }
  DrillDown::AddFilters(drill_down_.upper(), overview_.selected(), request.selection);
  const absl::StatusOr<Page> page = AskTab(tab_, request, backend_);
  page_ = page.value_or(Page());
  if (!page.ok()) page_.Text(absl::StrCat("Nothing to show: ", page.status().message(), "."));
}

void TopView::RefreshFindings() {
  const absl::Duration start = Uptime();
  v1::QueryRequest query = QueryFor(Tab::kFindings);
  query.set_limit(kMostFindings);
  const absl::StatusOr<v1::ExplainReport> report =
      AskFindings(query, backend_, {.compares = false, .address = address_});
  findings_ = {};
  if (report.ok()) {
    findings_.headline = Headline(*report);
    findings_.page = PageOf(*report);
  } else {
    findings_.page.Text(absl::StrCat("Nothing to show: ", report.status().message(), "."));
  }
  // Keys wait while the findings are asked for, so that is given at most a tenth of the time.
  const absl::Duration end = Uptime();
  findings_.expiry = time_.is_live() ? end + std::max(kFindingsInterval, 9 * (end - start)) : absl::InfiniteDuration();
}

absl::Status TopView::Refresh(size_t width) {
  is_stale_ = false;
  const v1::QueryRequest query = QueryFor(Tab::kOverview);
  absl::Status status = overview_.Refresh(backend_, query, drill_down_.upper(), drill_down_.lower());
  error_ = status.ok() ? "" : absl::StrCat(absl::IsUnavailable(status) ? "Trying again: " : "", status.message());
  RETURN_IF_ERROR(status);
  why_empty_.clear();
  if (overview_.summary().total().samples() == 0) {
    const std::vector<std::string> reasons = WhyNothingMatches(query, backend_);
    why_empty_ = reasons.empty() ? "Nothing was sampled in this time." : reasons.front();
  }
  time_.RefreshTimeline(backend_, query_, overview_.summary(), width).IgnoreError();
  if (tab_ != Tab::kOverview && tab_ != Tab::kFindings) RefreshTab();
  return absl::OkStatus();
}

void TopView::Invalidate() {
  is_stale_ = true;
  findings_ = {};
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
  Invalidate();
  return true;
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
  if (tab_ == Tab::kOverview && !shows_help_) overview_.MoveSelection(move->second);
  scroll_ = std::max<ptrdiff_t>(static_cast<ptrdiff_t>(scroll_) + move->second, 0);
  return true;
}

bool TopView::HandleLowerList(int pressed) {
  if (pressed != 'd' && pressed != 'f' && pressed != 'c') return false;
  if (pressed == 'c' && !HasCallers(overview_.summary())) return true;
  drill_down_.ToggleLower(pressed == 'd' ? kData : (pressed == 'f' ? kFields : kCallers));
  tab_ = Tab::kOverview;
  is_stale_ = true;
  return true;
}

void TopView::Descend() {
  const bool chooses_tasks = drill_down_.upper().is_task && !overview_.selected().empty();
  if (tab_ != Tab::kOverview || !drill_down_.Descend(overview_.selected(), overview_.SelectedLabel())) return;
  overview_.Select({});
  Type(key::kEscape);
  is_stale_ = true;
  if (chooses_tasks) Invalidate();
}

void TopView::Ascend() {
  if (tab_ != Tab::kOverview) return ShowTab(Tab::kOverview);
  if (drill_down_.steps().empty()) return;
  overview_.Select(drill_down_.Ascend());
  is_stale_ = true;
  if (drill_down_.upper().is_task && !overview_.selected().empty()) Invalidate();
}

void TopView::ShowTab(Tab tab) {
  function_ = overview_.FirstFunction();
  for (const DrillDown::Step& step : drill_down_.steps()) {
    if (step.dimension == &kFunctions && !step.values.empty()) function_ = step.values[0];
  }
  tab_ = tab;
  scroll_ = 0;
  page_ = {};
  Type(key::kEscape);
  is_stale_ = true;
}

void TopView::CycleTabs(int step) {
  Tab tab = tab_;
  do {
    tab = static_cast<Tab>((static_cast<int>(tab) + step + kTabCount) % kTabCount);
  } while (!CanShow(tab, overview_.summary().source().abilities()));
  ShowTab(tab);
}

bool TopView::Handle(int pressed) {
  if (pressed == key::kNone) return true;
  if (pressed == key::kHangUp || (!is_typing_ && (pressed == 'q' || pressed == 'Q'))) return false;
  if (pressed < 0 && HandleMove(pressed)) return true;
  if (std::exchange(shows_help_, false)) {
    scroll_ = 0;
    return true;
  }
  if (is_typing_ || (pressed == key::kEscape && !search_.empty())) {
    Type(pressed);
  } else if (pressed >= '0' && pressed < '0' + kTabCount) {
    ShowTab(static_cast<Tab>(pressed - '0'));
  } else if (pressed == '\t' || pressed == key::kBackTab) {
    CycleTabs(pressed == '\t' ? 1 : -1);
  } else if (pressed == key::kEnter) {
    Descend();
  } else if (pressed == key::kBackspace || pressed == key::kEscape) {
    Ascend();
  } else if (pressed == key::kLeft || pressed == '<' || pressed == key::kRight || pressed == '>' || pressed == 's') {
    overview_.columns().MoveSort(pressed == key::kLeft || pressed == '<' ? -1 : 1);
  } else if (!HandleTime(pressed) && !HandleMove(pressed) && !HandleLowerList(pressed)) {
    is_typing_ = pressed == '/';
    shows_help_ = pressed == '?' || pressed == 'h';
    if (shows_help_) scroll_ = 0;
  }
  return true;
}

Line TopView::StatusLine(size_t width) const {
  const v1::Summary& summary = overview_.summary();
  Line line = {{SourceText(summary.source()) + "  ", Style::kTitle},
               {time_.is_pinned() ? "FROZEN  " : "", Style::kWarning},
               {CountsText(summary)}};
  if (DisplayWidth(TextOf(line)) > width) line[0].text = BriefSourceText(summary.source()) + "  ";
  return line;
}

// One line has to do for the path, and then for the most pressing thing that there is to say.
Line TopView::NoticeLine() const {
  // The path goes first, so that a list is never taken for more than it covers.
  const std::string path = drill_down_.PathText(IsOnlyAboutTasks(tab_));
  Line line = {{path.empty() ? "" : path + "  ", Style::kTitle}};
  for (const std::string& notice : {error_, why_empty_, overview_.columns().SortNotice()}) {
    if (!notice.empty()) return {line[0], {notice, Style::kWarning}};
  }
  const std::vector<std::string> warnings = Warnings(overview_.summary().source(), overview_.summary().ledger());
  if (findings_.headline.empty() || tab_ == Tab::kFindings) {
    if (!warnings.empty()) line.push_back({warnings.front(), Style::kWarning});
    return line;
  }
  if (!warnings.empty()) line.push_back({"[warning: press ?] ", Style::kWarning});
  line.push_back({findings_.headline, Style::kHeading});
  return line;
}

std::vector<Line> TopView::Body(size_t width, size_t height, bool has_colors) const {
  if (tab_ == Tab::kOverview && !shows_help_) {
    const std::string hint =
        absl::StrCat("enter: drill down  d: data  f: fields  ", HasCallers(overview_.summary()) ? "c: callers  " : "",
                     "/: filter  [ ]: time");
    return overview_.Render({width, height, has_colors, /*shows_selection=*/true, hint});
  }
  std::vector<Line> lines =
      LayOut(shows_help_ ? HelpPage(overview_.summary()) : (tab_ == Tab::kFindings ? findings_.page : page_), width);
  std::erase_if(lines, [&](const Line& line) {
    return !shows_help_ && !line.empty() && line[0].style == Style::kPlain &&
           !absl::StrContains(absl::AsciiStrToLower(TextOf(line)), absl::AsciiStrToLower(search_));
  });
  scroll_ = std::min(scroll_, lines.size() - std::min(lines.size(), height));
  lines.erase(lines.begin(), lines.begin() + static_cast<ptrdiff_t>(scroll_));
  if (height > 0 && lines.size() > height) lines[height - 1] = {{"(down for more)", Style::kFaint}};
  return lines;
}

Line TopView::Footer(size_t width) const {
  if (is_typing_) return {{"Filter: ", Style::kHelp}, {Printable(search_)}, {" ", Style::kSelected}};
  if (!search_.empty()) return {{"Filter: ", Style::kHelp}, {Printable(search_)}, {"   esc: clear", Style::kHelp}};
  Line line;
  for (int number = 0; number < kTabCount; ++number) {
    const auto tab = static_cast<Tab>(number);
    if (tab == tab_ || CanShow(tab, overview_.summary().source().abilities()))
      line.insert(line.end(),
                  {{absl::StrCat(number, " ", NameOf(tab)), tab == tab_ ? Style::kSelected : Style::kHelp}, {" "}});
  }
  const auto fits = [&](absl::string_view more) { return DisplayWidth(TextOf(line)) + more.size() <= width; };
  // On a narrow screen, the last tabs keep only their numbers.
  for (auto span = line.rbegin(); span != line.rend() && !fits(" ?: help"); ++span) {
    if (span->style == Style::kHelp) span->text.resize(1);
  }
  line.push_back({fits(" ?: help  q: quit") ? " ?: help  q: quit" : " ?: help"});
  return line;
}

std::vector<Line> TopView::Render(size_t width, size_t height, bool has_colors) const {
  std::vector<Line> lines = {StatusLine(width), time_.RenderTimeline(overview_.summary(), width), NoticeLine()};
  for (Line& line : Body(width, height - std::min(height, lines.size() + 1), has_colors))
    lines.push_back(std::move(line));
  lines.resize(height);
  if (height > 0) lines.back() = Footer(width);
  for (Line& line : lines) line = Fit(line, width);
  return lines;
}

absl::StatusOr<std::vector<Line>> TopView::RenderOnce(size_t width, size_t list_height) {
  RETURN_IF_ERROR(overview_.Refresh(backend_, query_, drill_down_.upper(), drill_down_.lower()));
  RefreshFindings();
  Page notices;
  const v1::Summary& summary = overview_.summary();
  for (const std::string& warning : Warnings(summary.source(), summary.ledger())) notices.Text("Warning: " + warning);
  for (const std::string& notice : {overview_.columns().SortNotice(), findings_.headline}) {
    if (!notice.empty()) notices.Text(notice);
  }
  std::vector<Line> lines = LayOut(notices, width);
  lines.insert(lines.begin(), Fit(StatusLine(width), width));
  lines.emplace_back();
  for (Line& line : overview_.Render({width, list_height})) lines.push_back(std::move(line));
  return lines;
}

}  // namespace memd
