// What real kernels do that their interface does not suggest. The fake kernel does the same, by version.

#include <gmock/gmock.h>

#include <filesystem>

#include "daemon/sources/live/ring_sizes.h"
#include "profile/schema/abilities.h"
#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::FakeKernel, fixtures::LiveRig, fixtures::Model;
using ::testing::Contains, ::testing::Each, ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty,
    ::testing::Key;

constexpr int kVersions[] = {418, 510, 514, 515, 601, 612, 702};

v1::Measures MeasuresOf(const LiveRig& rig, const std::string& op, int from, int to) {
  const v1::Answer answer = rig.Query("op", from, to);
  const auto row = std::ranges::find_if(answer.rows(), [&](const v1::Row& each) { return each.values(0) == op; });
  return row == answer.rows().end() ? v1::Measures() : row->measures();
}

TEST(KernelVersionsTest, EverySourceTellsLevelsAndHarmsNobodyOnEveryKernel) {
  for (const Model model : {Model::kSkylake, Model::kZen3, Model::kPower9, Model::kNeoverse}) {
    for (const int version : kVersions) {
      SCOPED_TRACE(absl::StrCat("model ", model, ", version ", version));
      LiveRig rig(model, 2);
      rig.kernel.traits.version = version;
      rig.kernel.events_per_second = model == Model::kPower9 ? 1e6 : 2e8;
      ASSERT_TRUE(rig.Open().ok());
      EXPECT_FALSE(rig.kernel.CorruptsOthersMappings());
      EXPECT_FALSE(rig.kernel.BlocksGuestPmus());
      EXPECT_FALSE(rig.kernel.RisksFreeingPages());
      rig.Run(1.5);
      EXPECT_GT(rig.ledger().decoded(), 100);
      const bool has_nodes = version >= 600 || model == Model::kZen3 || model == Model::kNeoverse;
      EXPECT_THAT(rig.Count("latency,data_node"), ElementsAre(Key(has_nodes ? "192-207,1" : "192-207,unknown")));
      EXPECT_EQ(rig.Count("mem").count("unknown"), 0);
    }
  }
}

TEST(KernelVersionsTest, AnOldKernelIsAskedForPhysicalAddressesOnlyIfItHasLaterFixes) {
  for (const bool is_maintained : {false, true}) {
    LiveRig rig(Model::kSapphireRapids, 1);
    rig.kernel.traits = {.version = 515, .is_maintained = is_maintained};
    rig.Run(1.5);
    EXPECT_THAT(rig.Count("data_node"), ElementsAre(Key(is_maintained ? "1" : "unknown")));
    const auto& warnings = rig.final_health.source.warnings();
    EXPECT_EQ(warnings.size(), is_maintained ? 0 : 1);
    EXPECT_THAT(warnings, Each(HasSubstr("may corrupt memory")));
  }
}

TEST(KernelVersionsTest, ANewKernelThatRefusesPhysicalAddressesIsNotCalledOld) {
  LiveRig rig(Model::kSapphireRapids, 1);
  rig.kernel.traits.trusted = false;
  ASSERT_TRUE(rig.Open().ok());
  EXPECT_THAT(rig.source->Describe().warnings(), ElementsAre(kNoPhysicalAddresses));
}

TEST(KernelVersionsTest, SpeKeepsItsThreadsWhenContextPacketsStopComing) {
  for (const int version : {514, 601}) {
    LiveRig rig(Model::kNeoverse, 2);
    rig.kernel.traits.version = version;
    rig.options.rate.fixed_period = 1 << 20;
    rig.kernel.events_per_second = 1000 << 20;
    rig.kernel.At(3.5, [&] { rig.kernel.tasks_are_root = false; });
    rig.kernel.At(5.3, [&] { rig.kernel.SwitchTo(0, {600, 600}); });
    rig.kernel.At(5.8, [&] { rig.kernel.SwitchTo(0, FakeKernel::kTask); });
    // Context switches are costly to hear, so a kernel that is known to be sound is spared that.
    rig.kernel.At(6, [&] { EXPECT_EQ(rig.kernel.OpenEvents(/*sampling=*/false).size(), version < 600 ? 4 : 2); });
    rig.Run(7);
    EXPECT_NEAR(static_cast<double>(rig.Count("tid")["600"]), 500, 20) << version;
  }
}

TEST(KernelVersionsTest, Power9IsSampledThoughSysfsNamesNoEventAndThereIsNoSier) {
  LiveRig rig(Model::kPower9, 1);
  rig.kernel.traits.version = 418;
  rig.kernel.events_per_second = 1e6;
  std::filesystem::remove_all(rig.machine.root() + "/sys/bus/event_source/devices/cpu/events");
  rig.Run(1.5);
  EXPECT_THAT(rig.Count("op,mem"), ElementsAre(Key("load,RAM"), Key("store,RAM")));
  EXPECT_THAT(rig.final_health.source.warnings(), Contains(HasSubstr("older than Linux 5.0")));
}

TEST(KernelVersionsTest, WatchpointsReachALinesLastWordThoughTheKernelCannotMoveThem) {
  constexpr uint64_t kLine = 0x7000;
  LiveRig rig(Model::kVirtual, 2);
  rig.kernel.traits.version = 418;
  rig.kernel.tasks = {{0, {600, 600}}, {1, {600, 601}}};
  rig.kernel.writes_per_second = {{{600, kLine + 56}, 1e5}};
  ASSERT_TRUE(rig.Open().ok());
  Feedback feedback;
  feedback.suspect_lines = {{600, kLine, 0.5}};
  while (rig.kernel.Uptime() < absl::Seconds(4)) {
    ASSERT_TRUE(rig.source->NextRound().ok());
    rig.source->TakeFeedback(feedback);
  }
  EXPECT_GT(rig.kernel.hits_of(600), 0);
}

TEST(KernelVersionsTest, AnotherProfilersBuildIdsDoNotGarbleOurMappings) {
  LiveRig rig(Model::kSkylake, 1);
  rig.kernel.traits.version = 601;
  rig.kernel.other_profiler_wants_build_ids = true;
  ASSERT_TRUE(rig.Open().ok());
  rig.kernel.Report(0, perf::Mmap{FakeKernel::kTask, 0x400000, 0x1000, 0, "/bin/app", {"", 8, 1, 77, 5}});
  std::vector<uint64_t> inodes;
  while (rig.kernel.Uptime() < absl::Seconds(2)) {
    const Round round = rig.source->NextRound().value();
    for (const perf::SideBand& record : round.side_band) {
      if (const auto* mmap = std::get_if<perf::Mmap>(&record.what)) inodes.push_back(mmap->file.inode);
    }
  }
  EXPECT_THAT(inodes, ElementsAre(77));
}

TEST(KernelVersionsTest, IntelsLoadsAreScaledToACountOfAllLoads) {
  for (const Model model : {Model::kSkylake, Model::kAlderLake}) {
    LiveRig rig(model, 3);
    rig.kernel.At(4.02, [&] { rig.kernel.loads_per_pick = 7; });
    rig.Run(8);
    for (const auto& [from, to] : {std::pair(0, 4), {6, 8}}) {
      for (const char* op : {"load", "store"})
        EXPECT_NEAR(static_cast<double>(MeasuresOf(rig, op, from, to).accesses()) / (3e9 * (to - from)), 1, 0.02) << op;
    }
    // Loads are as many as stores here, and so get as many of the samples.
    const auto samples = [&](const char* op) { return static_cast<double>(MeasuresOf(rig, op, 6, 8).samples()); };
    EXPECT_NEAR(samples("load") / samples("store"), 1, 0.1);
    EXPECT_TRUE(rig.final_health.source.abilities().absolute_counts());
  }
}

TEST(KernelVersionsTest, WithNoCounterForAllLoadsIntelSaysSo) {
  LiveRig rig(Model::kSapphireRapids, 1);
  rig.kernel.traits.counters = 2;
  rig.Run(1.5);
  const v1::Source& source = rig.final_health.source;
  EXPECT_EQ(rig.final_health.state, v1::Status::STATE_SAMPLING);
  EXPECT_FALSE(source.abilities().absolute_counts());
  EXPECT_THAT(source.warnings(), ElementsAre(HasSubstr("loads are undercounted")));
  v1::Source scaled = source;
  scaled.set_counts_all_loads(true);
  EXPECT_FALSE(CheckAlike(source, scaled).ok());
}

TEST(KernelVersionsTest, PebsLeavesTheHostsSampleRateLimitAlone) {
  LiveRig rig(Model::kSapphireRapids, 1);
  rig.options.rate.samples_per_second = 4000;
  rig.Run(4);
  EXPECT_EQ(rig.kernel.max_sample_rate(), 100'000);
}

TEST(KernelVersionsTest, PebsSamplesAndSideBandShareAClock) {
  LiveRig rig(Model::kSkylake, 1);
  rig.kernel.traits.version = 510;
  rig.kernel.At(0.5, [&] { rig.kernel.Report(0, perf::Comm{FakeKernel::kTask, "old", true}); });
  rig.kernel.At(2, [&] { rig.kernel.Report(0, perf::Comm{FakeKernel::kTask, "new", true}); });
  rig.Run(5);
  EXPECT_THAT(fixtures::CountsOf(rig.Query("comm", 3, 5)), ElementsAre(Key("new")));
  EXPECT_GT(MeasuresOf(rig, "load", 4, 5).samples(), 100);
}

TEST(KernelVersionsTest, SapphireRapidsHasNoRetireLatency) {
  LiveRig rig(Model::kSapphireRapids, 1);
  rig.kernel.traits.version = 601;
  rig.Run(1.5);
  EXPECT_GT(rig.Query("").summary().total().issue_cycles(), 0);
  EXPECT_EQ(rig.Query("").summary().total().retire_cycles(), 0);
}

TEST(KernelVersionsTest, AGuestThatListsIntelsLoadEventButRefusesItGetsTheTimer) {
  LiveRig rig(Model::kSapphireRapids);
  rig.machine.Set("/sys/class/dmi/id/sys_vendor", "QEMU");
  rig.kernel.traits.can_set_load_latency = false;
  ASSERT_TRUE(rig.Open().ok());
  EXPECT_EQ(rig.source->Describe().kind(), "timer");
  EXPECT_THAT(rig.source->why_not_better().value().cause, HasSubstr("virtual machine"));
}

// On each CPU of a host with 192 of them and 64 KiB pages.
void RunWithLargePages(LiveRig& rig, uint64_t budget_per_cpu) {
  rig.kernel.page_size = 64 << 10;
  rig.kernel.memlock_bytes = rig.options.ring_budget_bytes = 2 * budget_per_cpu;
  rig.kernel.events_per_second = 2000.0 * (1 << 20);
  rig.options.rate.samples_per_second = 2000;
  rig.Run(8);
}

TEST(KernelVersionsTest, SpeKeepsUpWithTwiceTheDefaultRateOnLargePages) {
  LiveRig rig(Model::kNeoverse, 2);
  RunWithLargePages(rig, DefaultRingBudget(192, 64 << 10) / 192);
  EXPECT_EQ(rig.ledger().truncations(), 0);
  EXPECT_NEAR(static_cast<double>(rig.ledger().decoded()), 2 * 8 * 2000, 100);
  EXPECT_THAT(rig.final_health.source.warnings(), IsEmpty());
}

TEST(KernelVersionsTest, SpeWithTwoPagesIsTruncatedAndWarns) {
  LiveRig rig(Model::kNeoverse, 2);
  RunWithLargePages(rig, 516 << 10);
  EXPECT_GT(rig.ledger().truncations(), 0);
  EXPECT_THAT(rig.final_health.source.warnings(), Contains(HasSubstr("only two pages")));
}

TEST(KernelVersionsTest, SpesPaddingDoesNotCountAsSamples) {
  LiveRig rig(Model::kNeoverse, 2);
  rig.kernel.page_size = 64 << 10;
  rig.kernel.idle_cpus = {1};
  const Machine machine(rig.machine.root());
  CpuSet cpus({rig.kernel, rig.kernel}, machine, PlanSpe(machine, {}).value(), {.period = 1 << 20});
  cpus.OpenMissing(machine.OnlineCpus(), /*sample=*/true);
  Round round;
  SideBandQueue side_band;
  uint64_t samples = 0;
  for (const double seconds : {0.5, 5.0}) {
    rig.kernel.Stall(absl::Seconds(seconds));
    samples = cpus.Collect({.is_tick = true, .next_period = 1 << 20}, round, side_band);
    cpus.Release();
  }
  EXPECT_EQ(round.ledger.truncations(), 1);
  EXPECT_EQ(samples, rig.kernel.samples_taken());
}

TEST(KernelVersionsTest, PowerLetsAnIdleCpuSleepAndLosesNothingWhenItWakes) {
  LiveRig rig(Model::kPower10, 2);
  rig.options.rate.fixed_period = 10'007;
  rig.kernel.events_per_second = 2e6;
  rig.kernel.idle_cpus = {0, 1};
  absl::Duration multiplexed;
  rig.kernel.At(5, [&] { multiplexed = rig.kernel.multiplexed_time_of(0); });
  rig.kernel.At(20, [&] {
    EXPECT_EQ(rig.kernel.multiplexed_time_of(0), multiplexed);
    rig.kernel.idle_cpus.clear();
  });
  rig.Run(26);
  for (const char* op : {"load", "store"})
    EXPECT_NEAR(static_cast<double>(MeasuresOf(rig, op, 0, 30).accesses()) / (2 * 6 * 2e6), 1, 0.03) << op;
  EXPECT_EQ(fixtures::CountsOf(rig.Query("cpu,op", 24, 25)).size(), 4);
}

}  // namespace
}  // namespace memd
