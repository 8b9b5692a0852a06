#include "client/top/top.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/render/answer_rows.h"
#include "client/top/screen.h"
#include "client/top/view.h"

namespace memd {
namespace {

absl::Status Refresh(const v1::QueryRequest& request, Backend& backend, TopView& view) {
  v1::Answer answer;
  absl::Status status = backend.Query(request, [&](const v1::Answer& part, bool /*last*/) {
    answer.MergeFrom(part);
    return absl::OkStatus();
  });
  if (status.ok()) view.Show(answer);
  return status;
}

// A little after the daemon has closed its next window.
absl::Time NextRefresh() {
  constexpr absl::Duration kAfterSecond = absl::Milliseconds(300);
  return absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now() - kAfterSecond) + 1) + kAfterSecond;
}

// Returns false to quit.
bool Handle(Screen::Action action, TopView& view) {
  constexpr int kPage = 10;
  using enum Screen::Action;
  if (action == kUp || action == kDown) view.MoveSelection(action == kUp ? -1 : 1);
  if (action == kPageUp || action == kPageDown) view.MoveSelection(action == kPageUp ? -kPage : kPage);
  if (action == kSortLeft || action == kSortRight) view.MoveSort(action == kSortLeft ? -1 : 1);
  if (action == kFreeze) view.ToggleFrozen();
  return action != kQuit;
}

}  // namespace

absl::Status Top(const Options& options, Backend& backend, Console& console) {
  TopView view;
  Options asked = options;
  asked.keys.clear();
  asked.limit = 0;
  if (!options.keys.empty() && (options.keys.size() > 1 || !view.SortBy(options.keys.front()))) {
    return absl::InvalidArgumentError(absl::StrCat("top sorts by one of its columns: share, rate, avg, ",
                                                   absl::AsciiStrToLower(absl::StrJoin(kMixHeadings, ", ")),
                                                   "; `memctl report --sort` groups by keys"));
  }
  const bool is_live = options.input.empty();
  if (is_live && options.since.empty() && options.until.empty() && options.at.empty()) asked.since = "10s";
  const absl::StatusOr<v1::QueryRequest> request = MakeQuery(asked, TopView::QueryKeys(), 0);
  if (!request.ok()) return request.status();
  if (absl::Status status = Refresh(*request, backend, view); !status.ok()) return status;

  if (!console.width()) {
    for (const TopView::Line& line : view.Render(120, 40, /*interactive=*/false)) {
      console.Write(absl::StrCat(absl::StripTrailingAsciiWhitespace(line.text), "\n"));
    }
    return absl::OkStatus();
  }
  console.HideProgress();
  const absl::StatusOr<std::unique_ptr<Screen>> screen = Screen::Open();
  if (!screen.ok()) return screen.status();
  for (absl::Time next = NextRefresh(); true;) {
    (*screen)->Draw(view);
    if (!Handle((*screen)->WaitForKey(next - absl::Now()), view)) return absl::OkStatus();
    if (absl::Now() < next) continue;
    if (is_live && !view.frozen()) {
      const absl::Status status = Refresh(*request, backend, view);
      if (!status.ok()) view.ShowError(absl::StrCat("Trying again: ", status.message()));
    }
    next = NextRefresh();
  }
}

}  // namespace memd
