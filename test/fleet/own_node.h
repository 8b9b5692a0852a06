#pragma once

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>

#include <initializer_list>
#include <string>

#include "test/fixtures/process.h"

namespace memd::fixtures {

// Gives the test, and all that it starts, a network with loopback alone and an empty /run, /var/lib and /var/log.
class OwnNodeTest : public ::testing::Test {
 protected:
  // Skips the test unless it has root and these programs.
  void EnterNode(std::initializer_list<std::string> programs) {
    for (const std::string& program : programs) {
      if (Shell("command -v " + program).status != 0) GTEST_SKIP() << "there is no " << program;
    }
    if (unshare(CLONE_NEWNS | CLONE_NEWNET) != 0) GTEST_SKIP() << "namespaces need root; run `sudo ./dev fleet-test`";
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    for (const char* path : {"/run", "/var/lib", "/var/log"}) ASSERT_EQ(mount("none", path, "tmpfs", 0, "mode=755"), 0);
    Must("ip link set lo up");
    is_in_node_ = true;
  }

  // Returns the output of a command that must succeed.
  static std::string Must(const std::string& command) {
    const Outcome outcome = Shell(command);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.out << outcome.err;
    return outcome.out;
  }

  bool is_in_node_ = false;
};

}  // namespace memd::fixtures
