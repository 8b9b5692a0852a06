// Without capabilities, root still owns the system's files and may talk to its services. These take that away from a
// process, for good. All come after KeepCapabilities(), and fail where the kernel lacks the means.

#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"

namespace memd {

// With Landlock. The process must have no other thread yet.
absl::Status WriteOnlyUnder(std::span<const std::string> directories);

// With seccomp, for all threads: running programs, connecting to sockets, tracing, and changing a file's mode or owner.
absl::Status ForbidUnneededCalls();

// With seccomp, everything but the resolver's work: reading and mapping the descriptors that it is given, controlling
// perf events, and messages on socket pairs. It can then open no file, make no other socket, and start or signal
// nothing.
absl::Status AllowOnlyResolverCalls();

// Closes all the process's descriptors but these, the standard three included.
void CloseAllBut(std::span<const int> kept);

}  // namespace memd
