// The terminal, through ncurses, which also restores it on SIGINT and SIGTERM.

#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/top/view.h"

struct screen;

namespace memd {

class Screen {
 public:
  enum class Action : uint8_t { kNone, kUp, kDown, kPageUp, kPageDown, kSortLeft, kSortRight, kFreeze, kQuit };

  static absl::StatusOr<std::unique_ptr<Screen>> Open();
  Screen(const Screen&) = delete;
  ~Screen();

  void Draw(const TopView& view) const;
  // A resize ends the wait with kNone.
  Action WaitForKey(absl::Duration timeout) const;

 private:
  Screen(std::FILE* keyboard, screen* terminal) : keyboard_(keyboard), terminal_(terminal) {}

  std::FILE* const keyboard_;
  screen* const terminal_;
  bool has_colors_ = false;
};

}  // namespace memd
