#include "daemon/kernel/confinement.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <vector>

#include "base/bits.h"
#include "base/fd.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Installed headers may be older than these.
constexpr uint64_t kTruncate = Bit(14);  // From Landlock's third version.
constexpr uint32_t kFchmodat2 = 452, kSetxattrat = 463;

constexpr uint64_t kWrites = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                             LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
                             LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM;

#if defined(__x86_64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_X86_64;
#elif defined(__aarch64__)
constexpr uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
#else
constexpr uint32_t kArchitecture = AUDIT_ARCH_PPC64LE;
#endif

// io_uring and socketcall are other ways to the rest, and an extended attribute can be an access list.
// clang-format off
constexpr uint32_t kForbidden[] = {
    SYS_execve, SYS_execveat, SYS_connect, SYS_io_uring_setup, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev,
    SYS_truncate, SYS_fchmod, SYS_fchmodat, kFchmodat2, SYS_fchown, SYS_fchownat,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, kSetxattrat,
#ifdef SYS_chmod
    SYS_chmod, SYS_chown, SYS_lchown,
#endif
#ifdef SYS_socketcall
    SYS_socketcall,
#endif
};
// clang-format on

}  // namespace

absl::Status WriteOnlyUnder(std::span<const std::string> directories) {
  const auto version = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  landlock_ruleset_attr handled{};
  handled.handled_access_fs = kWrites | (version >= 3 ? kTruncate : 0);
  ASSIGN_OR_RETURN(
      const Fd rules,
      CheckedFd(static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0)), "Landlock"));
  for (const std::string& path : directories) {
    ASSIGN_OR_RETURN(const Fd directory, Open(path, O_PATH | O_DIRECTORY));
    const landlock_path_beneath_attr rule{handled.handled_access_fs, directory.get()};
    if (syscall(SYS_landlock_add_rule, rules.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0) != 0)
      return ErrnoStatus(errno, path);
  }
  return syscall(SYS_landlock_restrict_self, rules.get(), 0) == 0 ? absl::OkStatus() : ErrnoStatus(errno, "Landlock");
}

absl::Status ForbidUnneededCalls() {
  std::vector<sock_filter> code;
  const auto load = [&](uint32_t offset) { code.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}); };
  const auto refuse_if = [&](bool holds, uint16_t test, uint32_t value) {
    code.push_back({static_cast<uint16_t>(BPF_JMP | test | BPF_K), uint8_t{!holds}, uint8_t{holds}, value});
    code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM});
  };
  // The calls of 32-bit programs have other numbers, and those of x32 a high bit.
  load(offsetof(seccomp_data, arch));
  refuse_if(false, BPF_JEQ, kArchitecture);
  load(offsetof(seccomp_data, nr));
  refuse_if(true, BPF_JGE, Bit(30));
  for (const uint32_t call : kForbidden) refuse_if(true, BPF_JEQ, call);
  code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});

  // Without the second flag, kernels before 5.16 would slow the process down against speculation.
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  const auto result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                              SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program);
  return result == 0 ? absl::OkStatus() : ErrnoStatus(errno, "seccomp");
}

}  // namespace memd
