// The timer source on a fake kernel: CPU times, idle CPUs, watchpoints, and a resolver that misbehaves.

#include <gmock/gmock.h>

#include <cstring>
#include <map>

#include "daemon/kernel/event_policy.h"
#include "daemon/kernel/perf_abi.h"
#include "daemon/sources/timer/watchpoint.h"
#include "test/fixtures/live_rig.h"

namespace memd {
namespace {

using fixtures::FakeKernel, fixtures::LiveRig, fixtures::Model;
using ::testing::HasSubstr, ::testing::IsEmpty;

constexpr uint32_t kPid = 500;
constexpr uint64_t kLine = 0x7000;

// Stands in for the pipeline, so that it can give any feedback. CPU n runs thread 600 + n.
class TimerRig : public LiveRig {
 public:
  explicit TimerRig(uint32_t cpus = 2) : LiveRig(Model::kVirtual, cpus) {
    for (uint32_t cpu = 0; cpu < cpus; ++cpu) kernel.tasks[cpu] = {kPid, 600 + cpu};
  }

  void RunUntil(double seconds) {
    if (source == nullptr) {
      ASSERT_TRUE(Open().ok());
    }
    kernel.At(seconds, [this] { source->Wake(); });
    while (kernel.Uptime() < absl::Seconds(seconds)) {
      const Round round = source->NextRound().value();
      malformed += round.ledger.malformed();
      for (const Chunk& chunk : round.chunks) {
        for (size_t offset = 0; offset < chunk.size; offset += sizeof(ResolvedSample)) {
          ResolvedSample sample;
          std::memcpy(&sample, chunk.memory + offset, sizeof(sample));
          (sample.op == Op::kWatch ? hits : samples).push_back(sample);
          feedback.cpu_time += cost_per_sample;
        }
      }
      source->TakeFeedback(feedback);
    }
  }

  double CpuSeconds(uint32_t cpu) const {
    double seconds = 0;
    for (const ResolvedSample& sample : samples)
      seconds += sample.cpu == cpu ? 1e-9 * static_cast<double>(sample.period) : 0;
    return seconds;
  }
  // By thread and word.
  std::map<std::pair<uint32_t, uint64_t>, double> Writes() const {
    std::map<std::pair<uint32_t, uint64_t>, double> writes;
    for (const ResolvedSample& hit : hits) writes[{hit.tid, hit.address}] += static_cast<double>(hit.period);
    return writes;
  }
  std::string Warnings() const {
    std::string text;
    const v1::Source described = source->Describe();
    for (const std::string& warning : described.warnings()) text += warning;
    return text;
  }

  Feedback feedback;
  absl::Duration cost_per_sample;
  std::vector<ResolvedSample> samples;
  std::vector<ResolvedSample> hits;
  uint64_t malformed = 0;
};

TEST(TimerTest, PeriodsSumToCpuTimeWhileTheRateChanges) {
  TimerRig rig;
  for (int second = 2; second < 30; second += 3)
    rig.kernel.At(second + 0.4, [&] { rig.control().Boost(7, absl::Milliseconds(1300)); });
  rig.RunUntil(30.03);
  EXPECT_EQ(rig.source->Describe().kind(), "timer");
  EXPECT_GT(rig.samples.size(), 2 * 30 * 250 * 3);
  EXPECT_NEAR(rig.CpuSeconds(0), 30.02, 0.03);
}

TEST(TimerTest, AnIdleCpuIsLeftMostlyAsleep) {
  TimerRig rig;
  rig.kernel.idle_cpus = {1};
  rig.RunUntil(3);
  const uint64_t before = rig.kernel.timer_interrupts_of(1);
  rig.RunUntil(13);
  EXPECT_LE(rig.kernel.timer_interrupts_of(1) - before, 10 * 20);
  EXPECT_NEAR(static_cast<double>(rig.kernel.timer_interrupts_of(0)), 13 * 250, 13 * 15);
  EXPECT_EQ(rig.CpuSeconds(1), 0);
}

TEST(TimerTest, ProgramsThatStartOnAnIdleCpuGetTheirTimeOnAverage) {
  for (const double length : {0.02, 0.3}) {
    TimerRig rig(1);
    rig.kernel.idle_cpus = {0};
    constexpr int kPrograms = 300;
    constexpr double kApart = 3.137;
    for (int i = 1; i <= kPrograms; ++i) {
      const double start = std::round(i * kApart * 100) / 100;  // The fake kernel moves in steps of 10 ms.
      rig.kernel.At(start, [&] {
        rig.kernel.idle_cpus.clear();
        rig.kernel.At(absl::ToDoubleSeconds(rig.kernel.Uptime()) + length, [&] { rig.kernel.idle_cpus = {0}; });
      });
    }
    rig.RunUntil((kPrograms + 1) * kApart);
    // A short program gets one sample or none, which gives the mean of 300 an error of 7%.
    EXPECT_NEAR(rig.CpuSeconds(0) / kPrograms / length, 1, length < 0.1 ? 0.4 : 0.05) << length;
  }
}

TEST(TimerTest, AFixedPeriodStaysAsItIsAndMustBeNanoseconds) {
  TimerRig rig;
  rig.options.rate.fixed_period = 2'000'000;
  rig.kernel.idle_cpus = {1};
  rig.RunUntil(8);
  for (const auto* event : rig.kernel.OpenEvents(/*sampling=*/true)) EXPECT_EQ(event->attr.period, 2'000'000);

  LiveRig events(Model::kVirtual);
  events.options.rate.fixed_period = 1000;
  ASSERT_TRUE(events.Open().ok());
  EXPECT_EQ(events.source->Describe().kind(), "faults");
  events.options.kind = "timer";
  EXPECT_THAT(std::string(events.Open().message()), HasSubstr("nanoseconds"));
}

TEST(TimerTest, ALargeMachineKeepsToTheCpuBudget) {
  TimerRig rig(64);
  rig.options.rate.cpu_budget = 0.02;
  rig.cost_per_sample = absl::Microseconds(5);
  rig.RunUntil(25.03);
  const absl::Duration before = rig.feedback.cpu_time;
  rig.RunUntil(65.03);
  // The rate swings about the budget, which holds on average. Unchecked, it would cost 0.08.
  EXPECT_NEAR(absl::ToDoubleSeconds(rig.feedback.cpu_time - before) / 40, 0.019, 0.003);
  EXPECT_NEAR(rig.CpuSeconds(63), 65, 0.2);
  EXPECT_THAT(rig.Warnings(), HasSubstr("--cpu-budget"));
}

TEST(TimerTest, ACpuThatWasOfflineForAMomentIsSampledAgain) {
  TimerRig rig;
  rig.kernel.At(2, [&] { rig.kernel.KillEvents(1); });
  rig.RunUntil(8);
  const double before = rig.CpuSeconds(1);
  rig.RunUntil(10);
  EXPECT_NEAR(rig.CpuSeconds(1) - before, 2, 0.02);
}

TEST(TimerTest, OnlyTheResolverMayHaveItsEvents) {
  TimerRig rig;
  rig.RunUntil(1);
  const perf::Attr timer = rig.kernel.OpenEvents(/*sampling=*/true).at(0)->attr;
  EXPECT_TRUE(IsAllowedTimer(timer));
  EXPECT_TRUE(IsAllowedWatchpoint(WatchpointEvent(kLine)));
  for (perf::Attr attr : {timer, WatchpointEvent(kLine)}) {
    EXPECT_FALSE(IsAllowedEvent(attr, rig.machine.root() + "/sys/bus/event_source/devices"));
    attr.sample_type |= perf::sample::kStackUser;
    EXPECT_FALSE(IsAllowedWatchpoint(attr));
    attr.sample_type |= perf::sample::kRegsIntr;
    EXPECT_FALSE(IsAllowedTimer(attr));
  }
}

TEST(TimerTest, WhatTheResolverSendsIsCheckedAndItsSilenceIsReported) {
  TimerRig rig;
  rig.RunUntil(2.5);
  ResolverReply forged{.sample_count = 1'000'000};
  forged.samples[0] = {.period = 1, .op = static_cast<Op>(200)};
  forged.samples[1] = {.period = 1, .page_bytes = 12345};
  forged.samples[2] = {.period = 1, .first_caller = ResolverReply::kMaxAllCallers, .caller_count = 1};
  forged.samples[3] = {.period = 1, .op = Op::kFault};
  rig.resolver.replies.push_back(forged);
  rig.RunUntil(4);
  EXPECT_EQ(rig.malformed, ResolverReply::kMaxSamples);

  rig.resolver.is_stuck = true;
  rig.RunUntil(17);
  EXPECT_THAT(rig.control().health().reason, HasSubstr("resolver does not answer"));
  rig.resolver.is_stuck = false;
  rig.RunUntil(20.03);
  EXPECT_EQ(rig.control().health().state, v1::Status::STATE_SAMPLING);
  EXPECT_NEAR(rig.CpuSeconds(0), 20.02, 0.03);
}

TEST(WatchTest, FindsEachWriterAndItsRateWithHalfTheSlots) {
  TimerRig rig(3);
  rig.kernel.writes_per_second = {{{600, kLine}, 1e6}, {{601, kLine + 56}, 2e4}, {{601, kLine + 64}, 1e6}};
  rig.feedback.suspect_lines = {{kPid, kLine, 0.5}};
  rig.RunUntil(2.03);
  EXPECT_EQ(rig.Writes().size(), 2) << "after a second";
  rig.RunUntil(20);
  auto writes = rig.Writes();
  EXPECT_EQ(writes.size(), 2);
  EXPECT_NEAR((writes[{600, kLine}]) / 19 / 1e6, 1, 0.25);
  EXPECT_NEAR((writes[{601, kLine + 56}]) / 19 / 2e4, 1, 0.25);
  EXPECT_LE(rig.kernel.hits_of(600), 20 * kMaxHits);
  EXPECT_EQ(rig.kernel.most_watchpoints_in_a_thread(), 2);
}

TEST(WatchTest, WaitsForAWriterThatSeldomGetsItsCpu) {
  TimerRig rig;
  rig.kernel.writes_per_second = {{{601, kLine + 56}, 1e6}};
  rig.feedback.suspect_lines = {{kPid, kLine, 0.5}};
  for (int turn = 0; turn < 50; ++turn) {  // It runs for up to 10 ms, the fake kernel's step, in every 80.
    rig.kernel.At(turn * 0.08, [&] { rig.kernel.idle_cpus = {}; });
    rig.kernel.At(turn * 0.08 + 0.01, [&] { rig.kernel.idle_cpus = {1}; });
  }
  rig.RunUntil(4);
  EXPECT_EQ(rig.Writes().size(), 1);
}

TEST(WatchTest, DozensOfHarmlessLinesNeitherHideASharedOneNorSlowTheirThread) {
  TimerRig rig;
  for (uint64_t i = 1; i <= 30; ++i) {
    rig.feedback.suspect_lines.push_back({kPid, kLine + 64 * i, 0.03});
    for (uint64_t word = 0; word < 8; ++word) rig.kernel.writes_per_second[{600, kLine + 64 * i + 8 * word}] = 1e7;
  }
  rig.feedback.suspect_lines.push_back({.pid = kPid, .address = kLine, .cores = 0.02, .shared = true});
  rig.kernel.writes_per_second[{601, kLine + 8}] = 1e5;
  rig.RunUntil(120);
  EXPECT_EQ(rig.Writes().size(), 30 * 8 + 1);
  EXPECT_LT(static_cast<double>(rig.kernel.hits_of(600) * FakeKernel::kHitNs) / 120e9, 0.001);
}

TEST(WatchTest, APauseClosesEverythingEvenDuringABurst) {
  TimerRig rig;
  rig.feedback.suspect_lines = {{kPid, kLine, 0.5}};
  const auto watchpoints = [&] {
    return std::ranges::count_if(rig.kernel.OpenEvents(/*sampling=*/true),
                                 [](const auto* event) { return event->attr.type == perf::kBreakpointPmu; });
  };
  uint64_t version = 0;
  for (int ms = 0; ms < 3000; ++ms) {
    rig.kernel.At(ms / 1000.0, [&] {
      if (version == 0 && watchpoints() > 0) version = rig.control().PauseFor(absl::Seconds(5));
    });
  }
  rig.RunUntil(3);
  ASSERT_NE(version, 0);
  EXPECT_TRUE(rig.control().WaitUntilDone(version, {}));
  EXPECT_THAT(rig.kernel.OpenEvents(/*sampling=*/true), IsEmpty());
  rig.RunUntil(9);
  EXPECT_EQ(rig.control().health().state, v1::Status::STATE_SAMPLING);
}

TEST(WatchTest, WithoutSlotsSamplingGoesOnAndSaysSo) {
  for (const bool from_the_start : {true, false}) {
    TimerRig rig;
    if (!from_the_start) rig.RunUntil(1);
    rig.kernel.watchpoint_slots = from_the_start ? 1 : 0;
    rig.feedback.suspect_lines = {{kPid, kLine, 0.5}};
    rig.RunUntil(4.03);
    EXPECT_THAT(rig.Warnings(), HasSubstr(from_the_start ? "no hardware watchpoints" : "could not be watched"));
    EXPECT_TRUE(rig.source->Describe().lacks_watchpoints());
    EXPECT_NEAR(rig.CpuSeconds(0), 4.02, 0.02);
  }
}

}  // namespace
}  // namespace memd
