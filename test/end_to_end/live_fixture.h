// The daemon on this machine's own page faults. It needs the right to sample, and tests are skipped without.

#pragma once

#include "daemon/kernel/fd.h"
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
  // In the test's directory.
  void Run(const std::string& script) const {
    const Outcome outcome = Shell(absl::StrCat("set -e; cd ", directory_.path(), "; ", script));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }
};

}  // namespace memd::fixtures
