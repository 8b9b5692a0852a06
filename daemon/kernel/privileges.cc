#include "daemon/kernel/privileges.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/fd.h"

namespace memd {
namespace {

uint64_t Raise(decltype(RLIMIT_NOFILE) resource, rlim_t wanted) {
  rlimit limit{};
  getrlimit(resource, &limit);
  const rlimit raised{std::max(limit.rlim_max, wanted), std::max(limit.rlim_max, wanted)};
  if (setrlimit(resource, &raised) == 0) return raised.rlim_cur;
  const rlimit allowed{limit.rlim_max, limit.rlim_max};
  return setrlimit(resource, &allowed) == 0 ? allowed.rlim_cur : limit.rlim_cur;
}

}  // namespace

uint64_t RaiseLimits(uint64_t locked_bytes) {
  constexpr rlim_t kDescriptors = 65536;  // Up to seven for each CPU, and the clients'.
  Raise(RLIMIT_NOFILE, kDescriptors);
  return Raise(RLIMIT_MEMLOCK, locked_bytes);
}

absl::Status KeepCapabilities(uint64_t kept) {
  // Without CAP_SETPCAP the bounding set cannot shrink, but no_new_privs makes it moot.
  for (int capability = 0; capability < 64; ++capability) {
    if (((kept >> capability) & 1) == 0) prctl(PR_CAPBSET_DROP, capability, 0, 0, 0);
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || syscall(SYS_capget, &header, sets.data()) != 0) {
    return ErrnoStatus(errno, "giving up privileges");
  }
  for (size_t half = 0; half < sets.size(); ++half) {
    const uint32_t permitted = sets[half].permitted & static_cast<uint32_t>(kept >> (32 * half));
    sets[half] = {.effective = permitted, .permitted = permitted, .inheritable = 0};
  }
  return syscall(SYS_capset, &header, sets.data()) == 0 ? absl::OkStatus() : ErrnoStatus(errno, "giving up privileges");
}

}  // namespace memd
