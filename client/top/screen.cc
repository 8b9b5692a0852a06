#include "client/top/screen.h"

#include <poll.h>

#include <cstdlib>

#define NCURSES_NOMACROS
#include <curses.h>

namespace memd {
namespace {

constexpr int16_t kTitlePair = 1, kWarningPair = 2;

attr_t AttributesOf(TopView::Style style, bool has_colors) {
  const auto color = [&](int16_t pair) { return has_colors ? static_cast<attr_t>(COLOR_PAIR(pair)) : A_NORMAL; };
  switch (style) {
    case TopView::Style::kTitle:
      return A_BOLD | color(kTitlePair);
    case TopView::Style::kHeading:
      return A_BOLD | A_UNDERLINE;
    case TopView::Style::kSelected:
      return A_REVERSE;
    case TopView::Style::kWarning:
      return A_BOLD | color(kWarningPair);
    case TopView::Style::kHelp:
      return color(kTitlePair);
    default:
      return A_NORMAL;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Screen>> Screen::Open() {
  std::FILE* keyboard = std::fopen("/dev/tty", "re");  // Standard input may be a recording.
  SCREEN* terminal = newterm(nullptr, stdout, keyboard == nullptr ? stdin : keyboard);
  if (terminal == nullptr) {
    if (keyboard != nullptr) std::fclose(keyboard);
    return absl::FailedPreconditionError("this kind of terminal is not known here; set TERM=xterm-256color");
  }
  std::unique_ptr<Screen> opened(new Screen(keyboard, terminal));
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  set_escdelay(50);
  const char* const no_color = std::getenv("NO_COLOR");
  opened->has_colors_ = (no_color == nullptr || *no_color == '\0') && start_color() == OK && use_default_colors() == OK;
  if (opened->has_colors_) {
    init_pair(kTitlePair, COLOR_CYAN, -1);
    init_pair(kWarningPair, COLOR_YELLOW, -1);
  }
  return opened;
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
  if (keyboard_ != nullptr) std::fclose(keyboard_);
}

void Screen::Draw(const TopView& view) const {
  werase(stdscr);
  int row = 0;
  for (const TopView::Line& line : view.Render(COLS, LINES, /*interactive=*/true)) {
    wattrset(stdscr, static_cast<int>(AttributesOf(line.style, has_colors_)));
    wmove(stdscr, row++, 0);
    wclrtobot(stdscr);  // Of whatever a line spilled, in a locale that spells its characters out.
    waddstr(stdscr, line.text.c_str());
  }
  wrefresh(stdscr);
}

Screen::Action Screen::WaitForKey(absl::Duration timeout) const {
  wtimeout(stdscr, static_cast<int>(absl::ToInt64Milliseconds(
                       absl::Ceil(std::max(timeout, absl::ZeroDuration()), absl::Milliseconds(1)))));
  switch (wgetch(stdscr)) {
    case KEY_UP:
    case 'k':
      return Action::kUp;
    case KEY_DOWN:
    case 'j':
      return Action::kDown;
    case KEY_PPAGE:
      return Action::kPageUp;
    case KEY_NPAGE:
      return Action::kPageDown;
    case KEY_LEFT:
    case '<':
      return Action::kSortLeft;
    case KEY_RIGHT:
    case '>':
    case 's':
      return Action::kSortRight;
    case ' ':
      return Action::kFreeze;
    case 'q':
    case 'Q':
      return Action::kQuit;
    default:
      // A terminal that has gone away would otherwise keep us spinning.
      pollfd input{fileno(keyboard_ == nullptr ? stdin : keyboard_), 0, 0};
      return poll(&input, 1, 0) > 0 ? Action::kQuit : Action::kNone;
  }
}

}  // namespace memd
