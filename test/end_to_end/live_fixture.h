// The daemon on this machine. It needs the right to sample, and tests are skipped without.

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

  // What the matching samples stand for: faults, or nanoseconds of CPU time.
  double Estimate(absl::string_view filters) const {
    v1::Answer answer;
    EXPECT_TRUE(DaemonClient(Target()).Query(Ask("", filters), Into(answer)).ok());
    return static_cast<double>(answer.summary().total().accesses());
  }

  // The daemon's child with this name, or 0.
  pid_t ChildPid(absl::string_view name) const { return ChildPid(*daemon_, name); }
  static pid_t ChildPid(const Process& daemon, absl::string_view name) {
    const std::string list = absl::StrCat("grep -sl '^PPid:.", daemon.pid(), "$' /proc/[0-9]*/status");
    return std::stoi("0" + Shell(absl::StrCat(list, " | xargs grep -l '^Name:.", name, "$' | cut -d/ -f3")).out);
  }
  pid_t OpenerPid() const { return ChildPid("memd-opener"); }

  // In the test's directory.
  void Run(const std::string& script) const {
    const Outcome outcome = Shell(absl::StrCat("set -e; cd ", directory_.path(), "; ", script));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
};

}  // namespace memd::fixtures
