// The terminal, through ncurses. It is restored however the program ends, short of SIGKILL.

#pragma once

#include <cstdio>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/render/page.h"

struct screen;

namespace memd {

class Screen {
 public:
  static absl::StatusOr<std::unique_ptr<Screen>> Open();
  Screen(const Screen&) = delete;
  ~Screen();

  size_t width() const;
  size_t height() const;
  bool has_colors() const { return has_colors_; }

  void Draw(const std::vector<Line>& lines) const;
  // A byte, or one of keys.h. A resize ends the wait with kNone.
  int WaitForKey(absl::Duration timeout) const;

 private:
  Screen(std::FILE* keyboard, screen* terminal) : keyboard_(keyboard), terminal_(terminal) {}

  std::FILE* const keyboard_;
  screen* const terminal_;
  bool has_colors_ = false;
};

}  // namespace memd
