#include "daemon/kernel/confinement.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/landlock.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <functional>

#include "base/fd.h"
#include "daemon/kernel/privileges.h"
#include "test/fixtures/files.h"

namespace memd {
namespace {

// Confinement is for good, so `check` runs in a child, which gives its failures as its exit status.
void InChild(const std::function<absl::Status()>& confine, const std::function<void()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    const absl::Status status = KeepCapabilities(0).ok() ? confine() : absl::UnknownError("");

    EXPECT_TRUE(status.ok()) << status;
    check();
    std::fflush(stdout);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);

  EXPECT_EQ(status, 0);
}

TEST(ConfinementTest, ItsOwnFilesElsewhereCanBeReadButNotChanged) {
  if (syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) < 0)
    GTEST_SKIP() << "this kernel or container has no Landlock";
  const fixtures::TempDir inside;
  const fixtures::TempDir outside;
  const std::string file = outside.Write("file", "text");
  InChild([&] { return WriteOnlyUnder({&inside.path(), 1}); },
          [&] {
            EXPECT_TRUE(Open(inside / "new", O_WRONLY | O_CREAT, 0600).ok());
            EXPECT_EQ(ErrnoOf(Open(outside / "new", O_WRONLY | O_CREAT, 0600).status()), EACCES);
            EXPECT_EQ(ErrnoOf(Open(file, O_WRONLY).status()), EACCES);
            EXPECT_NE(unlink(file.c_str()), 0);
            EXPECT_EQ(ReadText(file).value_or(""), "text");
          });
}

TEST(ConfinementTest, NoProgramRunsNoSocketConnectsAndNoModeChanges) {
  const fixtures::TempDir directory;
  const auto error_of = [](int result) { return result == 0 ? 0 : errno; };
  InChild(ForbidUnneededCalls, [&] {
    EXPECT_EQ(error_of(execl("/bin/false", "false", nullptr)), EPERM);
    const sockaddr nowhere{};
    EXPECT_EQ(error_of(connect(Fd(socket(AF_UNIX, SOCK_STREAM, 0)).get(), &nowhere, sizeof(nowhere))), EPERM);
    EXPECT_EQ(error_of(chmod(directory.path().c_str(), 0700)), EPERM);
    EXPECT_EQ(error_of(access(directory.path().c_str(), R_OK)), 0);
  });
}

TEST(ConfinementTest, TheResolverOpensWritesAndSignalsNothing) {
  const fixtures::TempDir directory;
  const Fd file = Open(directory.Write("file", "text"), O_RDWR).value();
  const pid_t child = fork();
  if (child == 0) {
    // It cannot print, so its status is the number of the first check that fails.
    const auto refused = [](ssize_t result) { return result < 0 && errno == EPERM; };
    std::array<int, 2> pair{};
    char byte = 0;
    const std::array checks = {KeepCapabilities(0).ok(),
                               AllowOnlyResolverCalls().ok(),
                               pread(file.get(), &byte, 1, 0) == 1,
                               refused(write(file.get(), &byte, 1)),
                               refused(open("/dev/null", O_RDONLY)),
                               refused(socket(AF_UNIX, SOCK_STREAM, 0)),
                               refused(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair.data())),
                               refused(kill(getpid(), 0)),
                               refused(execl("/bin/false", "false", nullptr))};
    const auto failed = std::ranges::find(checks, false) - checks.begin();
    syscall(SYS_exit_group, failed == std::ssize(checks) ? 0 : failed + 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << "check " << WEXITSTATUS(status);
}

}  // namespace
}  // namespace memd
