// Standard output and standard error, with a progress bar that stays out of the way of both.

#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"

namespace memd {

class Console {
 public:
  Console(std::FILE* out, std::FILE* err) : out_(out), err_(err) {}

  void Write(absl::string_view text);
  // One line on standard error, after all that has been written so far.
  void Note(absl::string_view line);
  // Reports any write that failed.
  absl::Status Flush();

  // Draws on a terminal only, once the work has taken a noticeable time, and until anything else is printed there.
  void ShowProgress(uint64_t done_bytes, std::optional<uint64_t> total_bytes);
  void HideProgress();
  // Hides it, and never draws it again.
  void EndProgress() {
    HideProgress();
    next_progress_ = absl::InfiniteFuture();
  }

  // The width of standard output, if it is a terminal.
  std::optional<size_t> width() const;

  // What tables must fit: the terminal, or 120 columns in a pipe or file. Nothing after SetWide().
  std::optional<size_t> table_width() const;
  void SetWide() { is_wide_ = true; }
  // Tables record here that they cut a name or left out a column, so that the closing lines can mention --wide.
  void SetHasCut() { has_cut_ = true; }
  bool has_cut() const { return has_cut_; }

 private:
  // Shorter work needs no bar, and a bar that is drawn more often only flickers.
  static constexpr absl::Duration kProgressInterval = absl::Milliseconds(150);

  std::FILE* const out_;
  std::FILE* const err_;
  absl::Time next_progress_ = absl::Now() + kProgressInterval;
  bool progress_shown_ = false;
  bool wrote_ = false;
  bool is_wide_ = false;
  bool has_cut_ = false;
};

}  // namespace memd
