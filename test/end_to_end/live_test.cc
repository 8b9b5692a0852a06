// Sampling this machine.

#include <sys/resource.h>

#include <csignal>

#include "test/end_to_end/live_fixture.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::HasSubstr;

class LiveTest : public LiveFixture {
 protected:
  void ExpectTouched(pid_t pid, uint64_t pages) {
    const Counts expected = {{"toucher,toucher,[anon],unknown", pages},
                             {"toucher,toucher,toucher,toucher::g_table", 60}};
    ExpectEventually(Ask("comm,dso,dso_daddr,symbol_daddr", absl::StrCat("symbol=toucher::TouchPages pid=", pid)),
                     expected);
  }
  bool Reaches(v1::Status::State state) const {
    return Eventually([&] { return Status().state() == state; });
  }
};

TEST_F(LiveTest, AShortLivedProgramsFaultsAreAllUnderItsFunction) {
  Start("--source faults --period 1");
  // A ring holds a few hundredths of a second of such a burst, and a busy machine could keep the daemon waiting longer.
  for (const std::string& tid : ListDirectory(absl::StrCat("/proc/", daemon_->pid(), "/task")))
    setpriority(PRIO_PROCESS, std::stoi(tid), PRIO_MIN);
  Process toucher({kToucher, "50000"});
  const pid_t pid = toucher.pid();
  ASSERT_EQ(toucher.Wait().status, 0);
  ExpectTouched(pid, 50'000);
  EXPECT_EQ(Status().ledger().lost(), 0);
}

TEST_F(LiveTest, AProcessOlderThanTheDaemonIsNamedToo) {
  const std::string go = directory_ / "go";
  Process toucher({kToucher, "1000", go});
  ASSERT_TRUE(
      Eventually([&] { return ReadText(absl::StrCat("/proc/", toucher.pid(), "/wchan")).value_or("0") != "0"; }));
  Start("--source faults --period 1");
  AwaitFirstSeconds();
  WriteFile(go, "");
  ExpectTouched(toucher.pid(), 1000);
}

TEST_F(LiveTest, WhatAStoppedDaemonLosesIsInTheLedger) {
  Start("--source faults --period 1 --ring-budget 1MiB");
  daemon_->Signal(SIGSTOP);
  ASSERT_EQ(Shell(absl::StrCat(kToucher, " 50000")).status, 0);
  daemon_->Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return Status().ledger().decoded() + Status().ledger().lost() >= 50'000; }));
  EXPECT_GT(Status().ledger().lost(), 0);
  EXPECT_THAT(Shell(Command("report")).err, AllOf(HasSubstr("degraded"), HasSubstr("dropped")));
}

TEST_F(LiveTest, OnlyTheOpenerHoldsCapabilitiesAndNeitherOutlivesTheOther) {
  Start("");
  const std::string process = absl::StrCat("/proc/", daemon_->pid());
  EXPECT_EQ(
      Shell(absl::StrCat("cat ", process, "/task/*/status | grep -E '^Cap(Prm|Eff|Amb)' | cut -f2 | sort -u")).out,
      "0000000000000000\n");
  EXPECT_THAT(ReadText(process + "/status").value(), HasSubstr("Seccomp:\t2"));
  const pid_t first = OpenerPid();
  EXPECT_EQ(ReadText(absl::StrCat("/proc/", first, "/comm")).value(), "memd-opener");
  daemon_.reset();
  EXPECT_TRUE(Eventually([&] { return ReadText(absl::StrCat("/proc/", first, "/maps")).value_or("").empty(); }));

  Start("");
  ASSERT_NE(OpenerPid(), 0);
  kill(OpenerPid(), SIGKILL);
  EXPECT_THAT(daemon_->Wait().err, HasSubstr("opener process has died"));
}

TEST_F(LiveTest, APauseEndsWithItsTimeItsCommandOrMemctl) {
  Start("--source faults");
  const auto pause = [&](const std::string& rest) {
    return absl::StrCat("exec ", Command("pause", "admin.sock"), " ", rest);
  };
  const Outcome during = Shell(pause(absl::StrCat("-- sh -c '", Command("status"), "; exit 7'")));
  EXPECT_EQ(during.status, 7);
  EXPECT_THAT(during.out, HasSubstr("paused"));
  EXPECT_TRUE(Reaches(v1::Status::STATE_SAMPLING));

  EXPECT_EQ(Shell(pause("--for 2s")).status, 0);
  EXPECT_TRUE(Reaches(v1::Status::STATE_SAMPLING));

  // The command ends by itself once memctl has gone.
  const Process killed({"sh", "-c", pause("-- sh -c 'while kill -0 $PPID; do sleep 0.1; done'")});
  EXPECT_TRUE(Reaches(v1::Status::STATE_PAUSED));
  killed.Signal(SIGKILL);
  EXPECT_TRUE(Reaches(v1::Status::STATE_SAMPLING));
}

TEST_F(LiveTest, ABoostComesBackDown) {
  Start("--source faults --period 1000");
  EXPECT_THAT(Shell(Command("boost --for 3s", "admin.sock")).out, HasSubstr("period 100, boosted"));
  EXPECT_TRUE(Eventually([&] { return Status().source().period() == 1000; }));
}

TEST_F(LiveTest, EstimatesMatchTheKernelsCountOfFaultsWhileThePeriodChanges) {
  Start("--source faults --period 211");
  uint64_t faults = 0;
  std::string filters = "op=fault";
  for (const char* factor : {"2", "30", "7"}) {
    ASSERT_EQ(Shell(Command(absl::StrCat("boost --factor ", factor), "admin.sock")).status, 0);
    rusage before{};
    getrusage(RUSAGE_CHILDREN, &before);
    Process toucher({kToucher, "40000"});
    absl::StrAppend(&filters, " pid=", toucher.pid());
    ASSERT_EQ(toucher.Wait().status, 0);
    rusage after{};
    getrusage(RUSAGE_CHILDREN, &after);
    faults += after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt;
  }
  AwaitFirstSeconds();
  EXPECT_NEAR(Estimate(filters) / static_cast<double>(faults), 1, 0.05);
}

TEST_F(LiveTest, TheSelfTestPassesOnThisMachine) {
  const Outcome outcome = Shell(Command("doctor --self-test", "admin.sock"));
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_THAT(outcome.out, HasSubstr("ok       attribution"));
}

}  // namespace
}  // namespace memd::fixtures
