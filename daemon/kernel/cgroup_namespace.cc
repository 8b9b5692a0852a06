#include "daemon/kernel/cgroup_namespace.h"

#include <fcntl.h>
#include <sched.h>

#include <cerrno>

#include "absl/strings/match.h"
#include "base/fd.h"
#include "base/status_macros.h"

namespace memd {

// Process 2 starts the kernel's threads. It is always in the root cgroup and in the host's namespaces.
absl::Status SeeHostsCgroupPaths() {
  if (!absl::StrContains(ReadText("/proc/2/cgroup").value_or(""), ":/..")) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd hosts, Open("/proc/2/ns/cgroup", O_RDONLY));
  return setns(hosts.get(), CLONE_NEWCGROUP) == 0 ? absl::OkStatus() : ErrnoStatus(errno, "setns");
}

}  // namespace memd
