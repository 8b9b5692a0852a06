// Without capabilities, root still owns the system's files and may talk to its services. These take that away from a
// process, for good. Both come after KeepCapabilities(), and fail where the kernel lacks the means.

#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"

namespace memd {

// With Landlock. The process must have no other thread yet.
absl::Status WriteOnlyUnder(std::span<const std::string> directories);

// With seccomp, for all threads: running programs, connecting to sockets, tracing, and changing a file's mode or owner.
absl::Status ForbidUnneededCalls();

}  // namespace memd
