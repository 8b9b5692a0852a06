// Lets a daemon in a container see cgroups' paths as the host does.

#pragma once

#include "absl/status/status.h"

namespace memd {

// /proc gives paths relative to the reader's cgroup namespace, so a pod with one of its own reads "/../../pod1234".
// This moves the calling thread, and those that it starts later, to the host's namespace, which takes CAP_SYS_ADMIN.
// The process stays in its cgroup, with that cgroup's limits. Outside such a namespace it does nothing.
absl::Status SeeHostsCgroupPaths();

}  // namespace memd
