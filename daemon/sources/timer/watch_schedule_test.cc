#include "daemon/sources/timer/watch_schedule.h"

#include <gtest/gtest.h>

#include <functional>
#include <map>

namespace memd {
namespace {

using Outcome = WatchSchedule::Outcome;

constexpr uint32_t kPid = 1;
constexpr uint64_t kLine = 0x1000;
constexpr absl::Duration kStep = absl::Milliseconds(100);

// Threads from 1 on run all the time, and the first one waits for every line.
struct Simulation {
  // Returns the visits by thread and line.
  std::map<std::pair<uint32_t, uint64_t>, int> Run(int seconds) {
    std::map<std::pair<uint32_t, uint64_t>, int> visits;
    for (const absl::Duration end = now + absl::Seconds(seconds); now < end; now += kStep) {
      schedule.SetLines(lines, cores, now);
      for (const LineToWatch& line : lines)
        schedule.NoteSample({.period = 1, .address = line.address + 8, .pid = kPid, .tid = 1}, now);
      for (uint32_t tid = 1; tid <= threads; ++tid)
        schedule.NoteSample({.period = 100'000'000, .pid = kPid, .tid = tid}, now);
      for (const Visit& visit : schedule.Due(8, now)) {
        ++visits[{visit.tid, visit.line}];
        schedule.Charge(visit_cost, now);
        schedule.Finish(visit, visit.tid == writer ? Outcome::kWrote : Outcome::kDidNotWrite, absl::Microseconds(100),
                        now);
      }
    }
    return visits;
  }

  WatchSchedule schedule{{absl::Seconds(1), 0.001}};
  std::vector<LineToWatch> lines = {{kPid, 0, kLine, 0.5}};
  uint32_t threads = 3;
  uint32_t writer = 0;
  double cores = 0.001;
  absl::Duration visit_cost = absl::Microseconds(250);
  absl::Duration now = absl::ZeroDuration();
};

TEST(WatchScheduleTest, StaysWithAWriterThatAnotherThreadWaitsForAndBacksOffFromTheRest) {
  Simulation simulation{.writer = 2};
  auto visits = simulation.Run(60);
  EXPECT_EQ((visits[{2, kLine}]), 60);
  EXPECT_LE((visits[{1, kLine}]), 7);
  EXPECT_LE((visits[{3, kLine}]), 7);
}

TEST(WatchScheduleTest, BacksOffFromAThreadsOwnLineUnlessOtherProcessesMapIt) {
  Simulation own{.writer = 1};
  EXPECT_LE((own.Run(60)[{1, kLine}]), 7);
  Simulation alone{.threads = 1, .writer = 1};
  EXPECT_TRUE(alone.Run(60).empty());
  Simulation shared{.lines = {{kPid, 1, kLine, 0.5}}, .threads = 1, .writer = 1};
  EXPECT_EQ((shared.Run(60)[{1, kLine}]), 60);
}

TEST(WatchScheduleTest, LooksAgainAtOnceWhenALineGetsMuchCostlier) {
  Simulation simulation{.lines = {{kPid, 0, kLine, 0.05}}};
  simulation.Run(32);
  EXPECT_TRUE(simulation.Run(1).empty());
  simulation.lines[0].cores = 0.5;
  EXPECT_EQ(simulation.Run(1).size(), 3);
}

TEST(WatchScheduleTest, ANewCostlyLineDoesNotWaitForDozensOfCheapOnes) {
  Simulation simulation{.lines = {}, .threads = 4};
  for (uint64_t i = 1; i <= 40; ++i) simulation.lines.push_back({kPid, 0, kLine + 64 * i, 0.01});
  simulation.Run(10);
  simulation.lines.push_back({kPid, 0, kLine, 0.5});
  auto visits = simulation.Run(1);
  for (uint32_t tid = 1; tid <= 4; ++tid) EXPECT_EQ((visits[{tid, kLine}]), 1) << tid;
}

TEST(WatchScheduleTest, HundredsOfThreadsAllGetTheirTurnWithinTheBudget) {
  Simulation simulation{.threads = 300, .writer = 200, .cores = 0.005};
  const auto visits = simulation.Run(30);
  EXPECT_EQ(visits.size(), 300);
  int total = 0;
  for (const auto& [key, count] : visits) total += count;
  EXPECT_LE(total * simulation.visit_cost, absl::Seconds(34) * simulation.cores);
}

}  // namespace
}  // namespace memd
