// Tells by its names whether a chain of frame pointers has reached the start of its thread.

#pragma once

#include <algorithm>

#include "absl/strings/string_view.h"

namespace memd {

// Whether only a runtime's own start-up code can have called this function.
inline bool StartsThread(absl::string_view symbol) {
  // clang-format off
  constexpr absl::string_view kRoots[] = {
      "main", "_start", "__libc_start_main", "__libc_start_call_main", "start_thread", "thread_start", "clone", "clone3",
      "__clone", "__clone3", "runtime.goexit", "runtime.goexit.abi0", "runtime.mstart", "runtime.mstart.abi0",
      // The kernel's own threads.
      "kthread", "ret_from_fork", "ret_from_fork_asm", "start_kernel", "start_secondary", "secondary_start_kernel"};
  // clang-format on
  return std::ranges::count(kRoots, symbol) > 0;
}

}  // namespace memd
