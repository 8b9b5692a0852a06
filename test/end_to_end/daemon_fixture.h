// Runs the real memd and memctl.

#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/backends/daemon_client.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/process.h"

namespace memd::fixtures {

class DaemonFixture : public ::testing::Test {
 protected:
  static constexpr const char* kMemd = "daemon/memd";
  static constexpr const char* kMemctl = "client/memctl";

  void Start(const std::string& flags) {
    daemon_ = std::make_unique<Process>(
        absl::StrSplit(absl::StrCat(kMemd, " --run-dir ", run_dir_, " ", flags), ' ', absl::SkipEmpty()));
    ASSERT_TRUE(Eventually([&] { return DaemonClient(Target()).GetStatus().ok(); })) << daemon_->err();
  }
  std::string Target(const char* socket = "memd.sock") const { return absl::StrCat("unix:", run_dir_, "/", socket); }
  std::string Command(const std::string& command, const char* socket = "memd.sock") const {
    return absl::StrCat(kMemctl, " ", command, " --target ", Target(socket));
  }
  v1::Status Status() const { return DaemonClient(Target()).GetStatus().value(); }
  Counts Count(const v1::QueryRequest& request) const {
    v1::Answer answer;
    const absl::Status status = DaemonClient(Target()).Query(request, Into(answer));
    EXPECT_TRUE(status.ok()) << status;
    return CountsOf(answer);
  }

  const TempDir directory_;
  const std::string run_dir_ = directory_ / "run";
  std::unique_ptr<Process> daemon_;
};

}  // namespace memd::fixtures
