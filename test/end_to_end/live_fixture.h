// The daemon on this machine's own page faults. It needs the right to sample, and tests are skipped without.

#pragma once

#include "base/fd.h"
#include "test/end_to_end/daemon_fixture.h"

namespace memd::fixtures {

class LiveFixture : public DaemonFixture {
 protected:
  static constexpr const char* kToucher = "test/end_to_end/toucher";

  void SetUp() override {
    // Asked of the kernel's settings rather than of memd, whose faults must not pass for a reason to skip.
    if (geteuid() != 0 && std::stoi(ReadText("/proc/sys/kernel/perf_event_paranoid").value_or("9")) > 0) {
      GTEST_SKIP() << "sampling needs root; run `sudo ./dev test`";
    }
  }
  void ExpectEventually(const v1::QueryRequest& request, const Counts& expected) const {
    Eventually([&] { return Count(request) == expected; });
    EXPECT_EQ(Count(request), expected);
  }
  // A process that is older than the daemon has to live until the daemon has read /proc.
  void AwaitFirstSeconds() const { ASSERT_EQ(Shell(Command("watch --since now --count 2")).status, 0); }
  // The directory of a new cgroup, in whichever hierarchy takes one.
  static std::string MakeCgroup(const std::string& name) {
    for (const char* root : {"/sys/fs/cgroup/unified/", "/sys/fs/cgroup/", "/sys/fs/cgroup/pids/"}) {
      if (std::filesystem::exists(absl::StrCat(root, "cgroup.procs")) && mkdir((root + name).c_str(), 0755) == 0)
        return root + name;
    }
    return "";
  }

  pid_t OpenerPid() const {
    return std::stoi(
        Shell(absl::StrCat("grep -sl '^PPid:.", daemon_->pid(), "$' /proc/[0-9]*/status | cut -d/ -f3")).out);
  }

  // In the test's directory.
  void Run(const std::string& script) const {
    const Outcome outcome = Shell(absl::StrCat("set -e; cd ", directory_.path(), "; ", script));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
};

}  // namespace memd::fixtures
