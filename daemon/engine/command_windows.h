// The windows of one command's run. They stay whole seconds for as long as those fit, and are then added up into longer
// and longer windows, so that a run of any length is covered from its start within a fixed amount of memory.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "profile/query/backend.h"
#include "profile/window/window.h"

namespace memd {

class CommandWindows {
 public:
  struct Limits {
    size_t max_bytes;
    size_t max_window_bytes;  // Before compression. It must be well under `max_bytes`.
    // An answer reads every window, so this bounds its time.
    size_t max_windows = 600;
  };

  explicit CommandWindows(Limits limits) : limits_(limits) {}

  // Takes the seconds in the order in which they close.
  void Add(Window second);

  const std::vector<WindowPtr>& windows() const { return windows_; }
  // `source` tells when the command ran, and stands in if there is no window.
  std::unique_ptr<Backend> ToBackend(v1::Source source) &&;

 private:
  // In the largest fraction of a limit that is used.
  double Fullness() const;
  void MergeWithinBounds();

  const Limits limits_;
  std::vector<WindowPtr> windows_;
  uint64_t sequence_ = 0;
  int64_t length_seconds_ = 1;  // Of the longest windows.
};

}  // namespace memd
