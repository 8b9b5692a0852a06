// `memctl run`, on real commands.

#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "test/fixtures/process.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::ContainsRegex, ::testing::HasSubstr, ::testing::Not, ::testing::StartsWith;

int Paranoia() { return std::stoi(ReadText("/proc/sys/kernel/perf_event_paranoid").value_or("9")); }

class RunTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0 && Paranoia() > 2) GTEST_SKIP() << "sampling a command needs perf_event_paranoid 2, or root";
  }
  static Outcome Run(const std::string& arguments) { return Shell("client/memctl run " + arguments); }

  const TempDir directory_;
};

TEST_F(RunTest, SamplesTheCommandsChildrenAndNothingElseAndSavesThem) {
  const Process bystander({"sh", "-c", "while :; do :; done"});
  const std::string snapshot = directory_ / "run.memd";
  const Outcome outcome =
      Run(absl::StrCat("--source timer --sort op,symbol -o ", snapshot, " -- sh -c 'test/vm/sharer 1; true'"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("load .* sharer::(Read|Publish)"));

  const Outcome saved = Shell("client/memctl report --sort pid --format json -i " + snapshot);
  ASSERT_EQ(saved.status, 0) << saved.err;
  const nlohmann::json rows = nlohmann::json::parse(saved.out).at("rows");
  ASSERT_FALSE(rows.empty());
  for (const nlohmann::json& row : rows) EXPECT_NE(row.at("pid"), absl::StrCat(bystander.pid()));
}

TEST_F(RunTest, TheCommandHasItsInputItsOutputItsFlagsAndTheExitStatus) {
  const Outcome piped = Shell("echo in | client/memctl run --format csv sh -c 'cat; echo $0 >&2; exit 7' --limit");
  EXPECT_EQ(piped.status, 7);
  EXPECT_THAT(piped.out, AllOf(StartsWith("in\n"), HasSubstr("kind,workload,share,where,code,advice,command,")));
  EXPECT_THAT(piped.err, StartsWith("--limit\n"));
  EXPECT_EQ(Run("-- sh -c 'kill -SEGV $$'").status, 128 + SIGSEGV);
  EXPECT_EQ(Run("-- " + directory_.Write("text", "not a program")).status, 126);
  const Outcome missing = Run("-- no-such-command");
  EXPECT_EQ(missing.status, 127);
  EXPECT_EQ(missing.out, "");
  EXPECT_THAT(missing.err, HasSubstr("cannot run no-such-command"));
  // It inherits none of memctl's descriptors.
  EXPECT_THAT(Run("-- ls /proc/self/fd").out, StartsWith(Shell("ls /proc/self/fd").out + "Too little"));
}

TEST_F(RunTest, ASignalEndsTheCommandAndTheAnswerStillComes) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Process memctl(
        {"env", "--default-signal=INT", "client/memctl", "run", "--", "sh", "-c", "echo up; exec sleep 600"});
    ASSERT_TRUE(Eventually([&] { return memctl.out() == "up\n"; })) << memctl.err();
    memctl.Signal(signal);
    const Outcome outcome = memctl.Wait();
    EXPECT_EQ(outcome.status, 128 + signal);
    EXPECT_THAT(outcome.out, HasSubstr("sample"));
  }
}

TEST_F(RunTest, AMistakeShowsBeforeTheCommandRuns) {
  const std::string mark = directory_ / "ran";
  for (const char* flags :
       {"--output /no/such/directory/x", "--output .", "--output -", "--sort daddr", "--sort nothing"}) {
    const Outcome outcome = Run(absl::StrCat(flags, " -- touch ", mark));
    EXPECT_NE(outcome.status, 0) << flags;
    EXPECT_THAT(outcome.err, StartsWith("memctl: "));
    EXPECT_FALSE(std::filesystem::exists(mark)) << flags;
  }
  EXPECT_EQ(Run("").status, 2);
  EXPECT_EQ(Run("--output /dev/full -- true").status, 1);
}

TEST_F(RunTest, PageFaultsAreASourceToo) {
  const Outcome outcome = Run("--source faults --period 1 --sort symbol -- ls /");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, AllOf(ContainsRegex("FAULTS +SYMBOL"), Not(HasSubstr("LATENCY"))));
}

TEST_F(RunTest, AnOrdinaryUserIsSampledOrToldWhyNot) {
  if (geteuid() != 0) GTEST_SKIP() << "the other tests have run as an ordinary user";
  ASSERT_EQ(
      Shell(absl::StrCat("cp client/memctl test/vm/sharer ", directory_.path(), "; chmod -R a+rx ", directory_.path()))
          .status,
      0);
  const Outcome outcome = Shell(
      absl::StrCat("cd ", directory_.path(),
                   "; setpriv --reuid 65534 --regid 65534 --clear-groups ./memctl run --sort symbol -- ./sharer 0.5"));
  if (Paranoia() > 2 && outcome.status != 0) {
    EXPECT_THAT(outcome.err, HasSubstr("perf_event_paranoid"));
  } else {
    EXPECT_THAT(outcome.out, ContainsRegex("sharer::(Read|Publish)")) << outcome.err;
  }
}

}  // namespace
}  // namespace memd::fixtures
