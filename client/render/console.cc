#include "client/render/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_format.h"
#include "base/printable.h"
#include "client/render/numbers.h"

namespace memd {

void Console::Write(absl::string_view text) {
  if (!wrote_ && isatty(fileno(out_)) != 0) EndProgress();
  wrote_ = true;
  std::fwrite(text.data(), 1, text.size(), out_);
}

void Console::Note(absl::string_view line) {
  HideProgress();
  std::fflush(out_);
  absl::FPrintF(err_, "%s\n", Printable(line));
}

absl::Status Console::Flush() {
  if (std::fflush(out_) != 0 || std::ferror(out_) != 0) return absl::ErrnoToStatus(errno, "cannot write the output");
  return absl::OkStatus();
}

void Console::ShowProgress(uint64_t done_bytes, std::optional<uint64_t> total_bytes) {
  const absl::Time now = absl::Now();
  if (now < next_progress_) return;
  progress_shown_ = isatty(fileno(err_)) != 0;
  next_progress_ = progress_shown_ ? now + kProgressInterval : absl::InfiniteFuture();
  if (!progress_shown_) return;
  std::string bar = ByteCount(done_bytes);
  if (total_bytes > 0) {
    constexpr size_t kCells = 30;  // With its text, the bar fits 60 columns.
    const double done = std::min(static_cast<double>(done_bytes) / static_cast<double>(*total_bytes), 1.0);
    bar = absl::StrFormat("[%-*s] %3.0f%% of %s", kCells, std::string(static_cast<size_t>(done * kCells), '#'),
                          100 * done, ByteCount(*total_bytes));
  }
  absl::FPrintF(err_, "\rReading %s\x1b[K", bar);
}

void Console::HideProgress() {
  if (progress_shown_) std::fputs("\r\x1b[K", err_);
  progress_shown_ = false;
}

std::optional<size_t> Console::width() const {
  winsize size{};
  if (ioctl(fileno(out_), TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

std::optional<size_t> Console::table_width() const {
  constexpr size_t kPipeWidth = 120;
  return is_wide_ ? std::nullopt : std::optional(width().value_or(kPipeWidth));
}

}  // namespace memd
