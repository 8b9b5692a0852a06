// The keys that are no characters.

#pragma once

namespace memd::key {

// Below zero, so that a byte of text can stand beside them.
enum : int {
  kNone = -100,
  kHangUp,
  kUp,
  kDown,
  kLeft,
  kRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
  kEnter,
  kEscape,
  kBackspace,
  kBackTab
};

}  // namespace memd::key
