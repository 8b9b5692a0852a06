#include "client/top/screen.h"

#include <poll.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "client/top/keys.h"

#define NCURSES_NOMACROS
#include <curses.h>

namespace memd {
namespace {

struct Look {
  attr_t attributes;
  int16_t color;
};

// By Style.
constexpr Look kLooks[] = {{A_NORMAL, -1},
                           {A_BOLD, COLOR_CYAN},
                           {A_BOLD, -1},
                           {A_REVERSE, -1},
                           {A_BOLD, COLOR_YELLOW},
                           {A_NORMAL, COLOR_CYAN},
                           {A_DIM, -1},
                           {A_BOLD, COLOR_GREEN},
                           {A_BOLD, COLOR_CYAN},
                           {A_BOLD, COLOR_BLUE},
                           {A_BOLD, COLOR_MAGENTA},
                           {A_BOLD, COLOR_YELLOW},
                           {A_BOLD, COLOR_RED},
                           {A_BOLD, -1}};

constexpr std::pair<int, int> kKeys[] = {{KEY_UP, key::kUp},
                                         {KEY_DOWN, key::kDown},
                                         {KEY_LEFT, key::kLeft},
                                         {KEY_RIGHT, key::kRight},
                                         {KEY_PPAGE, key::kPageUp},
                                         {KEY_NPAGE, key::kPageDown},
                                         {KEY_HOME, key::kHome},
                                         {KEY_END, key::kEnd},
                                         {KEY_ENTER, key::kEnter},
                                         {'\n', key::kEnter},
                                         {'\r', key::kEnter},
                                         {'\x1b', key::kEscape},
                                         {KEY_BACKSPACE, key::kBackspace},
                                         {'\x7f', key::kBackspace},
                                         {'\b', key::kBackspace},
                                         {KEY_BTAB, key::kBackTab}};

// ncurses sees to SIGINT, SIGTERM and SIGTSTP in the same way.
void RestoreAndDie(int signal) {
  endwin();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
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
  struct sigaction action = {};
  action.sa_handler = RestoreAndDie;
  for (const int signal : {SIGHUP, SIGQUIT, SIGABRT, SIGSEGV, SIGBUS}) sigaction(signal, &action, nullptr);
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  constexpr int kEscapeDelayMs = 50;  // The default of a second makes the escape key feel dead.
  set_escdelay(kEscapeDelayMs);
  const char* const no_color = std::getenv("NO_COLOR");
  opened->has_colors_ = (no_color == nullptr || *no_color == '\0') && start_color() == OK && use_default_colors() == OK;
  for (int16_t style = 1; opened->has_colors_ && style < std::ssize(kLooks); ++style)
    init_pair(style, kLooks[style].color, -1);
  return opened;
}

Screen::~Screen() {
  endwin();
  delscreen(terminal_);
  if (keyboard_ != nullptr) std::fclose(keyboard_);
}

size_t Screen::width() const { return getmaxx(stdscr); }
size_t Screen::height() const { return getmaxy(stdscr); }

void Screen::Draw(const std::vector<Line>& lines) const {
  werase(stdscr);
  int row = 0;
  for (const Line& line : lines) {
    wmove(stdscr, row++, 0);
    for (Span span : line) {
      const auto style = static_cast<int>(span.style);
      wattrset(stdscr, static_cast<int>(kLooks[style].attributes | (has_colors_ ? COLOR_PAIR(style) : 0)));
      // ncurses would spell such a byte out in several columns.
      if (!HasUnicode()) std::ranges::replace_if(span.text, [](uint8_t byte) { return byte >= 0x80; }, '?');
      waddstr(stdscr, span.text.c_str());
    }
  }
  wrefresh(stdscr);
}

int Screen::WaitForKey(absl::Duration timeout) const {
  wtimeout(stdscr, static_cast<int>(absl::ToInt64Milliseconds(
                       absl::Ceil(std::max(timeout, absl::ZeroDuration()), absl::Milliseconds(1)))));
  const int pressed = wgetch(stdscr);
  if (const auto* known = std::ranges::find(kKeys, pressed, &std::pair<int, int>::first); known != std::end(kKeys))
    return known->second;
  if (pressed > 0 && pressed <= UINT8_MAX) return pressed;
  // A terminal that has gone away would otherwise keep us spinning.
  pollfd input{fileno(keyboard_ == nullptr ? stdin : keyboard_), 0, 0};
  return poll(&input, 1, 0) > 0 ? key::kHangUp : key::kNone;
}

}  // namespace memd
