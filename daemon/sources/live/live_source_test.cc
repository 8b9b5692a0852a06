// Living on a host: steering, pausing, hotplug, loss and health, on a fake kernel.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <cerrno>

#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::Counts, fixtures::FakeKernel, fixtures::LiveRig, fixtures::Model;
using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::Key;
using State = v1::Status;

double SamplesIn(const LiveRig& rig, int from, int to) {
  return static_cast<double>(rig.Query("", from, to).summary().total().samples());
}

void ExpectStateAt(LiveRig& rig, double seconds, v1::Status::State state, const std::string& reason = "") {
  rig.kernel.At(seconds, [=, &rig] {
    EXPECT_EQ(rig.control().health().state, state) << "at " << seconds << ": " << rig.control().health().reason;
    EXPECT_THAT(rig.control().health().reason, HasSubstr(reason));
  });
}

TEST(SteeringTest, HoldsTheRateAndTheEstimateWhileThePeriodMoves) {
  for (const Model model : {Model::kVirtual, Model::kNeoverse, Model::kSkylake}) {
    LiveRig rig(model, 2);
    if (model == Model::kVirtual) rig.options.kind = "faults";
    const double base = model == Model::kVirtual ? 2e5 : 3e8;
    const int events = model == Model::kSkylake ? 2 : 1;
    rig.kernel.events_per_second = base;
    rig.kernel.At(5, [&] { rig.kernel.events_per_second = 20 * base; });
    rig.kernel.At(9, [&] { rig.kernel.events_per_second = base; });
    rig.Run(15);
    for (const int second : {4, 8, 14}) EXPECT_NEAR(SamplesIn(rig, second, second + 1), 2000, 650) << second;
    for (int second = 1; second < 15; ++second) {
      const double expected = 2 * events * base * (second >= 5 && second < 9 ? 20 : 1);
      EXPECT_NEAR(static_cast<double>(rig.Query("", second, second + 1).summary().total().accesses()) / expected, 1,
                  0.25)
          << second;
    }
    EXPECT_NEAR(static_cast<double>(rig.Query("", 1, 15).summary().total().accesses()) / (2 * events * base * 90), 1,
                0.01);
  }
}

TEST(SteeringTest, KeepsToTheCpuBudgetAndRecovers) {
  RateController controller({.cpu_budget = 0.02}, {.initial = 1000});
  const auto run = [&](absl::Duration cost_per_sample) {
    uint64_t samples = 0;
    for (int second = 0; second < 40; ++second) {
      samples = 1'000'000 / controller.period();
      controller.Update({absl::Seconds(1), samples, cost_per_sample * static_cast<int64_t>(samples)});
    }
    return static_cast<double>(samples);
  };
  EXPECT_NEAR(run(absl::Microseconds(80)), 250, 90);
  EXPECT_TRUE(controller.is_limited());
  EXPECT_NEAR(run(absl::Microseconds(1)), 1000, 300);
  EXPECT_FALSE(controller.is_limited());
}

TEST(ControlTest, ABoostComesBackDown) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.kernel.At(3, [&] { rig.control().Boost(10, absl::Seconds(2)); });
  rig.Run(7);
  EXPECT_NEAR(SamplesIn(rig, 3, 5) / 2 / SamplesIn(rig, 2, 3), 10, 1);
  EXPECT_NEAR(SamplesIn(rig, 5, 7) / 2 / SamplesIn(rig, 2, 3), 1, 0.2);
}

TEST(ControlTest, APauseFreesThePmuAndTakesItBackEvenFromASlowUser) {
  LiveRig rig(Model::kNeoverse);
  uint64_t version = 0;
  rig.kernel.At(2, [&] {
    version = rig.control().PauseFor(absl::Seconds(2));
    EXPECT_FALSE(rig.control().WaitUntilDone(version, {}));
  });
  rig.kernel.At(2.05, [&] {
    EXPECT_TRUE(rig.control().WaitUntilDone(version, {}));
    EXPECT_EQ(rig.kernel.OpenEvents(/*sampling=*/true).size(), 0);
    rig.kernel.pmu_is_taken = true;
  });
  ExpectStateAt(rig, 3.5, State::STATE_PAUSED, "another 1s");
  ExpectStateAt(rig, 5, State::STATE_BLIND, "busy");
  rig.kernel.At(5.5, [&] { rig.kernel.pmu_is_taken = false; });
  rig.Run(8);
  EXPECT_EQ(rig.final_health.state, State::STATE_SAMPLING);
  EXPECT_EQ(SamplesIn(rig, 3, 6), 0);
  EXPECT_GT(SamplesIn(rig, 7, 8), 0);
  EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
}

TEST(CpusTest, FollowsSparseSetsAndHotplugHoweverBrief) {
  LiveRig rig(Model::kNeoverse);
  rig.machine.SetOnline("0,2");
  rig.kernel.At(2, [&] {
    rig.kernel.KillEvents(0);
    rig.machine.SetOnline("2-3");
  });
  rig.kernel.At(3.9, [&] { rig.kernel.KillEvents(2); });
  rig.Run(9);
  const auto cpus = [&](int second) { return fixtures::CountsOf(rig.Query("cpu", second, second + 1)); };
  EXPECT_THAT(cpus(1), ElementsAre(Key("0"), Key("2")));
  EXPECT_THAT(cpus(3), ElementsAre(Key("2"), Key("3")));
  EXPECT_THAT(cpus(4), ElementsAre(Key("3")));
  EXPECT_THAT(cpus(8), ElementsAre(Key("2"), Key("3")));
  EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
}

TEST(CpusTest, ACpuThatGoesOfflineBeforeTheFirstRoundLosesNoSample) {
  for (const Model model : {Model::kNeoverse, Model::kSkylake}) {
    LiveRig rig(model);
    ASSERT_TRUE(rig.Open().ok());
    rig.kernel.Stall(absl::Milliseconds(50));
    rig.kernel.KillEvents(1);
    ASSERT_GT(rig.kernel.samples_taken(), 0);
    rig.machine.SetOnline("0,2-3");
    rig.Run(3);
    EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
    EXPECT_EQ(rig.Count("cpu").size(), 4);
  }
}

TEST(CpusTest, OneCpusFailureDegradesAndIsRetried) {
  LiveRig rig(Model::kSkylake);
  rig.kernel.refusing_cpus[0] = EMFILE;
  ExpectStateAt(rig, 2, State::STATE_DEGRADED, "1 of 4 CPUs are not sampled: the limit on open files");
  rig.kernel.At(2.5, [&] { rig.kernel.refusing_cpus.clear(); });
  rig.Run(5);
  EXPECT_EQ(fixtures::CountsOf(rig.Query("cpu", 1, 2)).size(), 3);
  EXPECT_EQ(rig.final_health.source.cpus(), 4);
}

TEST(CpusTest, FiveHundredCpusWithLargePagesFitTheKernelsAllowance) {
  constexpr uint32_t kCpus = 512;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur < 7 * kCpus) GTEST_SKIP() << "too few files may be open";
  LiveRig rig(Model::kNeoverse, kCpus);
  rig.kernel.page_size = 64 << 10;
  rig.kernel.events_per_second = 1e7;
  rig.kernel.memlock_bytes = rig.options.ring_budget_bytes = uint64_t{kCpus} * (576 << 10);
  rig.Run(1.5);
  EXPECT_EQ(rig.final_health.source.cpus(), kCpus);
  EXPECT_EQ(rig.Count("cpu").size(), kCpus);
}

TEST(CpusTest, RingsShrinkToWhatCanBeLocked) {
  LiveRig rig(Model::kVirtual, 1);
  rig.options.kind = "faults";
  rig.kernel.events_per_second = 100;
  rig.kernel.memlock_bytes = 1100 << 10;
  rig.Run(2);
  EXPECT_EQ(rig.final_health.state, State::STATE_SAMPLING);
  for (const size_t cpus : {1, 7, 192}) {
    const RingSizes sizes = RingSizes::Within(64 << 20, cpus, 2, 4096);
    EXPECT_LE(cpus * (sizes.side_band_bytes + 2 * sizes.sample_bytes + 3 * size_t{4096}), 64 << 20);
  }
}

TEST(FlushTest, QuietCpusReachTheirWindowAndIdleOnesAreLeftAlone) {
  LiveRig rig(Model::kNeoverse);
  rig.options.rate.fixed_period = 1 << 20;
  rig.kernel.events_per_second = 10 << 20;
  rig.kernel.idle_cpus = {3};
  rig.Run(20);
  for (const auto& window :
       rig.history.Between(FakeKernel::kBoot + absl::Seconds(1), FakeKernel::kBoot + absl::Seconds(19))) {
    EXPECT_FALSE(window->late);
    EXPECT_NEAR(static_cast<double>(window->ledger.decoded()), 30, 3);
  }
  EXPECT_LT(rig.kernel.calls_on(3), rig.kernel.calls_on(2) / 2);
}

TEST(LossTest, SpeRecoversFromAFullRingWithOrWithoutNotice) {
  for (const bool notice : {true, false}) {
    LiveRig rig(Model::kNeoverse, 2);
    rig.options.ring_budget_bytes = 1 << 20;
    rig.kernel.loses_notices = !notice;
    rig.kernel.At(2, [&] { rig.kernel.Stall(absl::Seconds(10)); });
    rig.Run(14);
    EXPECT_EQ(rig.ledger().truncations(), notice ? 2 : 0);
    EXPECT_EQ(SamplesIn(rig, 10, 11), 0);
    EXPECT_GT(SamplesIn(rig, 12, 13), 1000);
    EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
  }
}

TEST(LossTest, EveryDroppedSampleIsCountedOnce) {
  for (const int version : {510, 612}) {
    LiveRig rig(Model::kVirtual, 2);
    rig.options.kind = "faults";
    rig.options.rate.fixed_period = 1;
    rig.options.ring_budget_bytes = 1 << 19;
    rig.kernel.traits.version = version;
    rig.kernel.events_per_second = 2000;
    rig.kernel.At(1, [&] { rig.kernel.Stall(absl::Seconds(5)); });
    ExpectStateAt(rig, 8, State::STATE_DEGRADED, "overflowed");
    ExpectStateAt(rig, 18, State::STATE_SAMPLING);
    rig.Run(19);
    EXPECT_GT(rig.ledger().lost(), 0);
    EXPECT_EQ(rig.ledger().decoded() + rig.ledger().lost(), rig.kernel.samples_taken());
  }
}

TEST(LossTest, ThrottlingIsReported) {
  LiveRig rig(Model::kZen5, 1);
  rig.kernel.At(1.5, [&] { rig.kernel.Report(0, perf::Loss{perf::Loss::Cause::kThrottle}, /*to_sampler=*/true); });
  rig.Run(3);
  EXPECT_EQ(rig.ledger().throttles(), 1);
  EXPECT_THAT(rig.final_health.reason, HasSubstr("throttling"));
}

TEST(AttributionTest, ProcTellsOfOlderProcessesAndAgainAfterLostSideBand) {
  LiveRig rig(Model::kSkylake, 2);
  const auto describe = [&](const std::string& name) {
    for (const char* tid : {"500", "501"}) rig.machine.Set(std::string("/proc/500/task/") + tid + "/comm", name);
    rig.machine.Set("/proc/500/maps", "400000-401000 r-xp 00000000 08:01 5 /bin/" + name);
  };
  describe("before");
  rig.kernel.At(2, [&] {
    describe("after");
    rig.kernel.Report(1, perf::Loss{perf::Loss::Cause::kFullRing, 3});
  });
  rig.Run(9);
  EXPECT_THAT(fixtures::CountsOf(rig.Query("comm,dso", 0, 2)), ElementsAre(Key("before,before")));
  EXPECT_THAT(fixtures::CountsOf(rig.Query("comm,dso", 8, 9)), ElementsAre(Key("after,after")));
  EXPECT_EQ(rig.ledger().lost_side_band(), 3);
}

TEST(AttributionTest, ProcessesThatProcHidesAreNotTakenForEnded) {
  LiveRig rig(Model::kSkylake, 2);
  rig.machine.Set("/proc/self/mounts", "proc /proc proc rw,hidepid=invisible 0 0");
  rig.kernel.At(1, [&] {
    for (const uint32_t tid : {500, 501}) rig.kernel.Report(0, perf::Comm{{500, tid}, "hidden"});
  });
  rig.kernel.At(2, [&] { rig.kernel.Report(1, perf::Loss{perf::Loss::Cause::kFullRing, 3}); });
  rig.Run(16);
  EXPECT_THAT(fixtures::CountsOf(rig.Query("comm", 15, 16)), ElementsAre(Key("hidden")));
  EXPECT_THAT(rig.final_health.source.warnings(), ::testing::Contains(::testing::HasSubstr("/proc hides")));
}

TEST(AttributionTest, AnExecOnOneCpuSplitsAnothersSamples) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.kernel.idle_cpus = {1};
  rig.kernel.At(0.5, [&] { rig.kernel.Report(1, perf::Comm{FakeKernel::kTask, "old", true}); });
  rig.kernel.At(1.75, [&] { rig.kernel.Report(1, perf::Comm{FakeKernel::kTask, "new", true}); });
  rig.Run(3);
  Counts counts = fixtures::CountsOf(rig.Query("comm", 1, 2));
  EXPECT_NEAR(static_cast<double>(counts["old"]) / static_cast<double>(counts["new"]), 3, 0.3);
}

TEST(ClockTest, WindowsFollowAStepOfTheWallClock) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.kernel.At(2.5, [&] { rig.kernel.clock_step = absl::Hours(1); });
  rig.Run(6);
  EXPECT_GT(SamplesIn(rig, 3604, 3605), 1000);
  EXPECT_LT(rig.history.totals().windows, 10);
  EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
}

TEST(ClockTest, AShortStepAheadIsAGap) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.kernel.At(2.5, [&] { rig.kernel.clock_step = absl::Seconds(10); });
  rig.Run(6);
  const v1::Summary summary = rig.Query("").summary();
  EXPECT_EQ(summary.gaps_size(), 1);
  EXPECT_LE(summary.covered().seconds(), 8);
  EXPECT_EQ(summary.ledger().decoded(), rig.kernel.samples_taken());
}

TEST(ClockTest, NoSecondCountsTwiceAfterAStepBack) {
  for (const int seconds : {1, 4, 70}) {
    LiveRig rig(Model::kNeoverse, 2);
    rig.options.rate.fixed_period = 1 << 20;
    rig.kernel.events_per_second = 50 << 20;
    rig.kernel.At(80.5, [&] { rig.kernel.clock_step = -absl::Seconds(seconds); });
    rig.Run(90);
    for (int second = 1; second < 89 - seconds; ++second) EXPECT_LE(SamplesIn(rig, second, second + 1), 110) << second;
    EXPECT_GT(SamplesIn(rig, 88 - seconds, 89 - seconds), 90);
    EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
  }
}

TEST(HealthTest, SilenceIsIdleOnAnIdleHostAndBrokenOnABusyOne) {
  for (const bool busy : {false, true}) {
    LiveRig rig(Model::kSkylake, 2);
    rig.kernel.events_per_second = 0;
    rig.kernel.idle_cpus = {0};
    if (!busy) rig.machine.Set("/sys/devices/system/cpu/isolated", "1");  // What runs there does not count.
    rig.Run(15);
    EXPECT_EQ(rig.final_health.state, busy ? State::STATE_BROKEN : State::STATE_IDLE);
  }
}

TEST(HealthTest, EventsThatNeverGetACounterAreBlind) {
  LiveRig rig(Model::kSkylake, 2);
  rig.kernel.pmu_is_taken = true;
  rig.Run(25);
  EXPECT_EQ(rig.final_health.state, State::STATE_BLIND);
  EXPECT_THAT(rig.final_health.reason, HasSubstr("no counter free"));
}

TEST(HealthTest, WithoutPermissionAutoStaysUpBlindAndRecovers) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.machine.SetCapabilities(0);
  rig.kernel.traits.denial = EACCES;
  rig.options.kind = "spe";
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("CAP_PERFMON"));
  rig.options.kind = "auto";
  ExpectStateAt(rig, 2, State::STATE_BLIND, "CAP_PERFMON");
  rig.kernel.At(3, [&] { rig.kernel.traits.denial = 0; });
  rig.Run(7);
  EXPECT_EQ(rig.final_health.state, State::STATE_SAMPLING);
  EXPECT_GT(SamplesIn(rig, 5, 6), 1000);
}

TEST(HealthTest, AStalledSamplingThreadIsBroken) {
  LiveRig rig(Model::kVirtual, 1);
  rig.options.kind = "faults";
  rig.kernel.idle_cpus = {0};
  ASSERT_TRUE(rig.Open().ok());
  rig.kernel.Stall(absl::Seconds(11));
  EXPECT_EQ(rig.control().health().state, State::STATE_BROKEN);
}

}  // namespace
}  // namespace memd
