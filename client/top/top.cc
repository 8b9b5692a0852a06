#include "client/top/top.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "client/top/keys.h"
#include "client/top/screen.h"
#include "client/top/view.h"

namespace memd {
namespace {

// A little after the daemon has closed its next window.
absl::Time NextTick() {
  constexpr absl::Duration kAfterSecond = absl::Milliseconds(300);
  return absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now() - kAfterSecond) + 1) + kAfterSecond;
}

absl::Status PrintOnce(TopView& view, Console& console) {
  constexpr size_t kWidth = 120, kHeight = 37;  // Room for most columns, and 17 rows in each list.
  ASSIGN_OR_RETURN(const std::vector<Line> lines, view.RenderOnce(kWidth, kHeight));
  for (const Line& line : lines) console.Write(absl::StrCat(absl::StripTrailingAsciiWhitespace(TextOf(line)), "\n"));
  return absl::OkStatus();
}

void Interact(const Screen& screen, TopView& view) {
  for (absl::Time tick = NextTick(); true;) {
    screen.Draw(view.Render(screen.width(), screen.height(), screen.has_colors()));
    // The findings wait for a pause in the typing, so that they do not slow down a run of keys.
    constexpr absl::Duration kPause = absl::Milliseconds(150);
    tick = std::min(tick, NextTick());  // The clock may have been set back.
    const int pressed = screen.WaitForKey(view.WantsFindings() ? kPause : tick - absl::Now());
    if (!view.Handle(pressed)) return;
    if (pressed == key::kNone && view.WantsFindings()) view.RefreshFindings();
    const bool is_tick = absl::Now() >= tick;
    if (view.WantsRefresh(is_tick)) view.Refresh(screen.width()).IgnoreError();
    if (is_tick) tick = NextTick();
  }
}

}  // namespace

absl::Status Top(const std::string& sort_column, Question question, DebugBackend& backend, Console& console) {
  v1::QueryRequest& query = question.query;
  if (question.file.empty() && !query.has_since() && !query.has_until())
    *query.mutable_since()->mutable_ago() = ToProto(TimeCursor::kDefaultLength);
  TopView view(backend, question);
  if (!sort_column.empty() && !view.overview().columns().SortBy(sort_column)) {
    return absl::InvalidArgumentError(
        absl::StrCat("top sorts by one of its columns: ", absl::StrJoin(TopColumns::SortNames(), ", "),
                     "; `memctl report --sort` groups by keys"));
  }
  const std::optional<size_t> width = console.width();
  if (!width) return PrintOnce(view, console);
  RETURN_IF_ERROR(view.Refresh(*width));
  console.EndProgress();
  ASSIGN_OR_RETURN(const std::unique_ptr<Screen> screen, Screen::Open());
  Interact(*screen, view);
  return absl::OkStatus();
}

}  // namespace memd
