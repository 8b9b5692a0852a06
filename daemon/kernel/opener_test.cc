// What the opener refuses to open on a process's behalf.

#include "daemon/kernel/opener.h"

#include <elf.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "daemon/kernel/opener_process.h"
#include "daemon/kernel/perf_abi.h"
#include "decoders/instructions/architecture.h"
#include "decoders/perf/abi.h"
#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"
#include "test/fixtures/process.h"

namespace memd {
namespace {

namespace fs = std::filesystem;

std::string Elf(char type) {
  std::string bytes = fixtures::ElfImage().Encode() + std::string(5000, 'x');
  bytes[offsetof(Elf64_Ehdr, e_type)] = type;
  return bytes;
}

class OpenerTest : public ::testing::Test {
 protected:
  int Error(const std::string& path, User reader = {}) {
    return ErrnoOf(opener_.OpenBinary({BinaryLocation::Via::kOwnRoot, path, 0, 0, 0, reader}).status());
  }

  const fixtures::TempDir directory_;
  const std::string elf_ = directory_.Write("in/elf", Elf(ET_DYN));
  DirectOpener opener_;
};

TEST_F(OpenerTest, OpensNothingButCode) {
  ASSERT_EQ(mkfifo((directory_ / "fifo").c_str(), 0600), 0);
  for (const std::string& path :
       {directory_ / "fifo", directory_.path(), directory_.Write("text", "a secret"),
        directory_.Write("core", Elf(ET_CORE)), std::string("/dev/zero"), std::string("/proc/version")}) {
    EXPECT_EQ(ErrnoOf(opener_.OpenBinary({.path = path}).status()), ENOEXEC) << path;
  }
  EXPECT_EQ(Error(elf_), 0);
}

TEST_F(OpenerTest, FollowsNoLinkInAPathThatAProcessChose) {
  fs::create_symlink(elf_, directory_ / "link");
  fs::create_directory_symlink(directory_ / "in", directory_ / "way");
  for (const char* path : {"link", "way/elf", "in/../in/elf"}) EXPECT_NE(Error(directory_ / path), 0) << path;
}

TEST_F(OpenerTest, OpensOnlyWhatTheReaderCould) {
  const User stranger{geteuid() + 1, getegid() + 1};
  chmod((directory_ / "in").c_str(), 0755);
  chmod(elf_.c_str(), 0644);
  EXPECT_EQ(Error(elf_, stranger), EACCES);
  chmod(directory_.path().c_str(), 0711);
  EXPECT_EQ(Error(elf_, stranger), 0);
  chmod(elf_.c_str(), 0640);
  EXPECT_EQ(Error(elf_, stranger), EACCES);
  EXPECT_EQ(Error(elf_, {stranger.uid, getegid()}), 0);
}

TEST_F(OpenerTest, TakesOnlyAProcessesOwnFreshJitMap) {
  const std::string path = absl::StrCat("/tmp/perf-", getpid(), ".map");
  const absl::Cleanup remove = [&] { unlink(path.c_str()); };
  const auto opens = [&] { return opener_.OpenJitMap(getpid()).ok(); };
  fixtures::WriteFile(path, "");
  EXPECT_TRUE(opens());
  if (chown(path.c_str(), geteuid() + 1, -1) == 0) {
    EXPECT_FALSE(opens());
  }
  fs::remove(path);
  fixtures::WriteFile(path, "1 1 an earlier process's\n");
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  EXPECT_FALSE(opens());
  fs::remove(path);
  fs::create_symlink(elf_, path);
  EXPECT_FALSE(opens());
  fs::remove(path);
  fs::create_hard_link(elf_, path);
  EXPECT_FALSE(opens());
  fs::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_FALSE(opens());
}

TEST_F(OpenerTest, ItsProcessPassesOnDescriptorsAndRefusals) {
  const std::unique_ptr<OpenerProcess> process = OpenerProcess::Start({.patience = absl::Minutes(1)}).value();
  EXPECT_EQ(ReadAll(process->OpenBinary({.path = elf_}).value()).value(), Elf(ET_DYN));
  EXPECT_EQ(ErrnoOf(process->OpenBinary({.path = "/etc/passwd"}).status()), ENOEXEC);
  const perf::Attr stacks{
      .type = perf::kSoftwarePmu, .config = perf::software::kPageFaults, .sample_type = perf::sample::kStackUser};
  EXPECT_EQ(ErrnoOf(process->OpenEvent(stacks, 0, nullptr).status()), ENOENT);
}

TEST_F(OpenerTest, TheDaemonsSocketGetsNoRegistersCodeOrPageTables) {
  const std::unique_ptr<OpenerProcess> process = OpenerProcess::Start({.patience = absl::Minutes(1)}).value();
  const perf::Attr registers{.type = perf::kSoftwarePmu,
                             .config = perf::software::kCpuClock,
                             .period = 1'000'000,
                             .sample_type = perf::sample::kRegsUser,
                             .flags = perf::flag::kDisabled,
                             .regs_user = SampledRegisterMask(kHostArchitecture)};
  EXPECT_EQ(ErrnoOf(process->OpenEvent(registers, 0, nullptr).status()), ENOENT);
  std::array<uint8_t, 16> bytes{};
  EXPECT_EQ(ErrnoOf(process->ReadCode(getpid(), reinterpret_cast<uintptr_t>(&Elf), bytes)), EPERM);
  EXPECT_EQ(ErrnoOf(process->OpenWatchpoint(registers, getpid()).status()), EPERM);
  EXPECT_EQ(ErrnoOf(process->OpenPagemap(getpid()).status()), EPERM);
  EXPECT_EQ(ErrnoOf(process->OpenPageFlags().status()), EPERM);
  EXPECT_EQ(ErrnoOf(process->ThreadPointer(getpid()).status()), EPERM);

  OpenerClient resolver(process->TakeResolverSocket(), absl::Minutes(1));
  EXPECT_NE(ErrnoOf(resolver.OpenEvent(registers, 0, nullptr).status()), ENOENT);  // The kernel may still refuse.
  EXPECT_EQ(ErrnoOf(resolver.OpenKernelSymbols().status()), EPERM);
}

TEST_F(OpenerTest, TheResolversSocketGetsCodeButNoData) {
  prctl(PR_SET_PTRACER, getpid());  // Where Yama would keep the opener from reading its parent.
  const size_t page = getpagesize();
  auto* const pages =
      static_cast<uint8_t*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_NE(pages, MAP_FAILED);
  const absl::Cleanup unmap = [&] { munmap(pages, 2 * page); };
  pages[page - 1] = 42;
  ASSERT_EQ(mprotect(pages, page, PROT_READ | PROT_EXEC), 0);
  const std::unique_ptr<OpenerProcess> process = OpenerProcess::Start({}).value();
  OpenerClient resolver(process->TakeResolverSocket(), absl::Minutes(1));
  const auto data = reinterpret_cast<uintptr_t>(pages + page);
  std::array<uint8_t, 8> bytes{};
  const absl::Status code = resolver.ReadCode(getpid(), data - bytes.size(), bytes);
  if (geteuid() == 0 && absl::IsPermissionDenied(code)) GTEST_SKIP() << "this root has no CAP_SYS_PTRACE";
  ASSERT_TRUE(code.ok()) << code;
  EXPECT_EQ(bytes.back(), 42);
  EXPECT_EQ(ErrnoOf(resolver.ReadCode(getpid(), data, bytes)), EACCES);
  EXPECT_EQ(ErrnoOf(resolver.ReadCode(getpid(), data - 4, bytes)), EACCES);
#if defined(__x86_64__)
  EXPECT_EQ(resolver.ThreadPointer(gettid()).value_or(0), reinterpret_cast<uintptr_t>(__builtin_thread_pointer()));
#endif
}

TEST_F(OpenerTest, AnAnswerThatComesTooLateGoesToNobodyElse) {
  const std::unique_ptr<OpenerProcess> process = OpenerProcess::Start({.patience = absl::Milliseconds(50)}).value();
  kill(process->pid(), SIGSTOP);
  waitpid(process->pid(), nullptr, WUNTRACED);
  EXPECT_EQ(ErrnoOf(process->OpenBinary({.path = elf_}).status()), ETIMEDOUT);
  kill(process->pid(), SIGCONT);
  int error = 0;
  fixtures::Eventually(
      [&] { return (error = ErrnoOf(process->OpenBinary({.path = directory_ / "none"}).status())) != ETIMEDOUT; });
  EXPECT_EQ(error, ENOENT);
}

}  // namespace
}  // namespace memd
