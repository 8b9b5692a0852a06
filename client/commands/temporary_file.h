// A file that is written under a temporary name, and takes its real one only when it is whole.

#pragma once

#include <array>
#include <csignal>
#include <string>

#include "base/fd.h"

namespace memd {

// Unless it has been renamed, it is removed when this ends, or when a signal such as Ctrl-C ends the program. Only one
// may exist at a time.
class TemporaryFile {
 public:
  TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile();

  // Makes it beside `path`, with the mode that a new file would get. These set errno when they fail.
  Fd Create(const std::string& path);
  bool RenameTo(const std::string& path);

  std::string path() const;

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};

  std::array<struct sigaction, kSignals.size()> earlier_{};
  bool exists_ = false;
};

}  // namespace memd
