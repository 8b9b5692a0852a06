#include "daemon/kernel/confinement.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/numbers.h"
#include "base/bits.h"
#include "base/fd.h"
#include "base/status_macros.h"

namespace memd {
namespace {

// Installed headers may be older than these.
constexpr uint64_t kTruncate = Bit(14);             // From Landlock's third version.
constexpr int kFchmodat2 = 452, kSetxattrat = 463;  // The same on every architecture.

constexpr uint64_t kWrites = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                             LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
                             LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM;

constexpr uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);

// A system call, always or only where some bits of one argument have a value.
struct Call {
  int number;
  std::optional<scmp_arg_cmp> condition = {};
};

scmp_arg_cmp Bits(unsigned argument, uint32_t mask, uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
scmp_arg_cmp Is(unsigned argument, uint32_t value) { return Bits(argument, ~uint32_t{0}, value); }

// libseccomp leaves out the calls that this architecture does not have.
absl::Status LoadFilter(uint32_t by_default, uint32_t for_listed, const std::vector<Call>& calls) {
  const auto checked = [](int result) { return result < 0 ? ErrnoStatus(-result, "seccomp") : absl::OkStatus(); };
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(by_default), seccomp_release);
  if (filter == nullptr) return ErrnoStatus(ENOSYS, "seccomp");
  // The calls of 32-bit programs have other numbers.
  RETURN_IF_ERROR(checked(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, kRefuse)));
  RETURN_IF_ERROR(checked(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1)));
  // Otherwise kernels before 5.16 would slow the process down against speculation.
  RETURN_IF_ERROR(checked(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_SSB, 1)));
  for (const auto& [number, condition] : calls) {
    RETURN_IF_ERROR(checked(seccomp_rule_add_array(filter.get(), for_listed, number, condition ? 1 : 0,
                                                   condition ? &*condition : nullptr)));
  }
  return checked(seccomp_load(filter.get()));
}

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

// io_uring and socketcall are other ways to the rest, and an extended attribute can be an access list.
absl::Status ForbidUnneededCalls() {
  // clang-format off
  return LoadFilter(SCMP_ACT_ALLOW, kRefuse, {
      {SCMP_SYS(execve)}, {SCMP_SYS(execveat)}, {SCMP_SYS(connect)}, {SCMP_SYS(socketcall)}, {SCMP_SYS(io_uring_setup)},
      {SCMP_SYS(ptrace)}, {SCMP_SYS(process_vm_readv)}, {SCMP_SYS(process_vm_writev)}, {SCMP_SYS(pidfd_getfd)},
      {SCMP_SYS(truncate)}, {SCMP_SYS(chmod)}, {SCMP_SYS(fchmod)}, {SCMP_SYS(fchmodat)}, {kFchmodat2},
      {SCMP_SYS(chown)}, {SCMP_SYS(lchown)}, {SCMP_SYS(fchown)}, {SCMP_SYS(fchownat)},
      {SCMP_SYS(setxattr)}, {SCMP_SYS(lsetxattr)}, {SCMP_SYS(fsetxattr)}, {kSetxattrat}});
  // clang-format on
}

absl::Status AllowOnlyResolverCalls() {
  // An ioctl's second byte names its family, and the first the request within that.
  constexpr uint32_t kFamily = 0xFF00, kRequest = 0xFFFF;
  constexpr uint32_t kPerfFamily = '$' << 8, kPagemapScan = 'f' << 8 | 16, kInodeGeneration = 'v' << 8 | 1;
  // clang-format off
  return LoadFilter(kRefuse, SCMP_ACT_ALLOW, {
      {SCMP_SYS(read)}, {SCMP_SYS(pread64)}, {SCMP_SYS(close)}, {SCMP_SYS(fstat)}, {SCMP_SYS(ppoll)},
      {SCMP_SYS(newfstatat), Is(3, AT_EMPTY_PATH)}, {SCMP_SYS(fcntl), Is(1, F_GETFL)}, {SCMP_SYS(fcntl), Is(1, F_GETFD)},
      {SCMP_SYS(ioctl), Bits(1, kFamily, kPerfFamily)}, {SCMP_SYS(ioctl), Bits(1, kRequest, kPagemapScan)},
      {SCMP_SYS(ioctl), Bits(1, kRequest, kInodeGeneration)},
      // A pair of this type cannot be made to send anywhere else.
      {SCMP_SYS(socketpair), Is(1, SOCK_SEQPACKET | SOCK_CLOEXEC)}, {SCMP_SYS(setsockopt), Is(1, SOL_SOCKET)},
      {SCMP_SYS(sendmsg)}, {SCMP_SYS(recvmsg)},
      {SCMP_SYS(mmap), Bits(2, PROT_EXEC, 0)}, {SCMP_SYS(munmap)}, {SCMP_SYS(mremap)}, {SCMP_SYS(madvise)}, {SCMP_SYS(brk)},
      {SCMP_SYS(clock_gettime)}, {SCMP_SYS(gettid)}, {SCMP_SYS(getpid)}, {SCMP_SYS(getrandom)}, {SCMP_SYS(futex)},
      {SCMP_SYS(restart_syscall)}, {SCMP_SYS(rt_sigreturn)}, {SCMP_SYS(exit_group)}});
  // clang-format on
}

void CloseAllBut(std::span<const int> kept) {
  for (const std::string& name : ListDirectory("/proc/self/fd")) {
    if (int fd = 0; absl::SimpleAtoi(name, &fd) && std::ranges::count(kept, fd) == 0) close(fd);
  }
}

}  // namespace memd
