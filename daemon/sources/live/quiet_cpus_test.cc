// Which CPUs the live source disturbs, and how often, on a fake kernel.

#include <gmock/gmock.h>

#include "daemon/sources/pmu/cpu_selection.h"
#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::FakeKernel, fixtures::LiveRig, fixtures::Model;
using ::testing::Contains, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::Key;

// Enough for some samples a second from each source.
void SlowDown(LiveRig& rig) { rig.kernel.events_per_second = rig.machine.model() == Model::kPower10 ? 1e6 : 1e7; }

TEST(QuietCpusTest, IsolatedAndTicklessCpusAreLeftAloneAndStatusSaysSo) {
  for (const Model model : {Model::kNeoverse, Model::kSkylake, Model::kVirtual}) {
    LiveRig rig(model, 6);
    SlowDown(rig);
    rig.machine.Set("/sys/devices/system/cpu/isolated", "0,4");
    rig.machine.Set("/sys/devices/system/cpu/nohz_full", "3-4");
    rig.Run(2);
    for (const uint32_t cpu : {0, 4}) EXPECT_EQ(rig.kernel.calls_on(cpu), 0);
    EXPECT_EQ(rig.kernel.timer_interrupts_of(3), 0);
    const v1::Source& source = rig.final_health.source;
    EXPECT_EQ(std::pair(source.cpus(), source.cpus_online()), std::pair(3U, 6U));
    EXPECT_EQ(rig.final_health.state, v1::Status::STATE_SAMPLING) << rig.final_health.reason;
    EXPECT_THAT(source.warnings(), Contains(HasSubstr("CPUs 0,3-4 are isolated or nohz_full")));
  }
}

TEST(QuietCpusTest, ABusyTicklessCpuIsHeardButNotInterrupted) {
  LiveRig rig(Model::kNeoverse, 2);
  SlowDown(rig);
  rig.machine.Set("/sys/devices/system/cpu/nohz_full", "1");
  ASSERT_TRUE(rig.Open().ok());
  const int calls = rig.kernel.calls_on(1);
  rig.kernel.At(1, [&] { rig.kernel.Report(1, perf::Comm{FakeKernel::kTask, "moved", true}); });
  rig.Run(70);
  EXPECT_EQ(rig.kernel.calls_on(1), calls);
  EXPECT_THAT(fixtures::CountsOf(rig.Query("cpu,comm", 2, 70)), ElementsAre(Key("0,moved")));
}

TEST(QuietCpusTest, TheFlagOverridesIsolationAndSurvivesHotplug) {
  LiveRig rig(Model::kNeoverse);
  SlowDown(rig);
  rig.machine.Set("/sys/devices/system/cpu/isolated", "2");
  rig.machine.SetOnline("0-2");
  rig.options.sampling.cpus = ParseCpusFlag("3, 2").value();
  rig.kernel.At(2, [&] { rig.machine.SetOnline("0-3"); });
  rig.Run(5);
  EXPECT_THAT(rig.Count("cpu"), ElementsAre(Key("2"), Key("3")));
  EXPECT_THAT(rig.final_health.source.warnings(), ElementsAre("CPUs 0-1 are not in --cpus, and so not sampled"));
}

TEST(QuietCpusTest, ACpuThatIsIsolatedLaterIsLetGo) {
  LiveRig rig(Model::kSkylake, 2);
  SlowDown(rig);
  rig.kernel.At(1.5, [&] { rig.machine.Set("/sys/fs/cgroup/cpuset.cpus.isolated", "1"); });
  rig.kernel.At(3.5, [&] {
    for (const bool sampling : {false, true}) {
      for (const auto* event : rig.kernel.OpenEvents(sampling)) EXPECT_EQ(event->cpu, 0);
    }
  });
  rig.Run(4);
  EXPECT_EQ(rig.final_health.state, v1::Status::STATE_SAMPLING);
  EXPECT_EQ(rig.ledger().decoded(), rig.kernel.samples_taken());
}

TEST(QuietCpusTest, ListsThatSelectNothingAreRefused) {
  for (const char* text : {"", "3-1", "a", "-1", "1-99999999", "0x3"})
    EXPECT_THAT(std::string(ParseCpusFlag(text).status().message()), HasSubstr("as in 0-3,8")) << text;
  LiveRig rig(Model::kNeoverse);
  rig.options.sampling.cpus = {4, 5};
  EXPECT_THAT(std::string(rig.Open().message()), HasSubstr("this host has 0-3"));
}

TEST(QuietCpusTest, APausedDaemonInterruptsNoCpuAndStillNoticesHotplug) {
  for (const Model model : {Model::kNeoverse, Model::kSkylake, Model::kVirtual}) {
    LiveRig rig(model, 2);
    SlowDown(rig);
    const auto interrupts = [&] { return std::pair(rig.kernel.calls_on(1), rig.kernel.timer_interrupts_of(1)); };
    decltype(interrupts()) before;
    rig.kernel.At(1.5, [&] { rig.control().PauseFor(absl::Seconds(70)); });
    rig.kernel.At(2, [&] { before = interrupts(); });
    rig.kernel.At(30, [&] { rig.kernel.KillEvents(1); });
    rig.kernel.At(71, [&] { EXPECT_EQ(interrupts(), before); });
    rig.kernel.At(75, [&] {
      for (const auto* event : rig.kernel.OpenEvents(/*sampling=*/false)) EXPECT_FALSE(event->dead);
    });
    rig.Run(76);
    EXPECT_EQ(rig.final_health.source.cpus(), 2);
  }
}

TEST(QuietCpusTest, AnIdleCpuIsVisitedOnceAMinuteAndSoonAfterItRuns) {
  for (const Model model : {Model::kNeoverse, Model::kSkylake, Model::kZen5, Model::kPower10}) {
    LiveRig rig(model, 2);
    SlowDown(rig);
    rig.kernel.idle_cpus = {1};
    int calls = 0;
    rig.kernel.At(10, [&] { calls = rig.kernel.calls_on(1); });
    rig.kernel.At(80, [&] {
      EXPECT_LE(rig.kernel.calls_on(1) - calls, 11);  // One visit, with a new period for two events.
      rig.kernel.idle_cpus.clear();
    });
    rig.kernel.At(80.5, [&] { rig.kernel.idle_cpus = {0, 1}; });
    rig.kernel.At(85, [&] {
      for (const auto* event : rig.kernel.OpenEvents(/*sampling=*/true)) EXPECT_TRUE(event->buffered.empty());
    });
    rig.Run(86);
    EXPECT_THAT(rig.Count("cpu"), Contains(Key("1")));
  }
}

TEST(CpuTimeTest, AHostWithAPmuTellsEachWorkloadsCpuTime) {
  for (const Model model : {Model::kNeoverse, Model::kSkylake}) {
    LiveRig rig(model);
    SlowDown(rig);
    rig.kernel.tasks[0] = {600, 600};
    rig.kernel.idle_cpus = {3};
    rig.kernel.At(0.1, [&] {
      rig.kernel.Report(0, perf::Comm{{600, 600}, "one", true});
      for (const uint32_t tid : {500, 501}) rig.kernel.Report(1, perf::Comm{{500, tid}, "two", tid == 500});
    });
    rig.Run(20);
    const auto times = rig.Query("").summary().ledger().cpu_ns_by_workload();
    ASSERT_EQ(times.size(), 2);
    EXPECT_NEAR(static_cast<double>(times.at("one")), 20e9, 1e9);
    EXPECT_NEAR(static_cast<double>(times.at("two")), 40e9, 2e9);
  }
}

}  // namespace
}  // namespace memd
