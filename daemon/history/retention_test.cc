// Tiers, budgets, the disk and the clock.

#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <random>
#include <thread>

#include "base/times.h"
#include "profile/window/window_choice.h"
#include "test/fixtures/history_rig.h"

namespace memd::fixtures {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

constexpr const char* kKeys = "workload,symbol,mem";

class RetentionTest : public ::testing::Test {
 protected:
  // In seconds' worth of samples.
  uint64_t Seconds(int64_t from = -kMidnight, int64_t to = kMidnight) const {
    const v1::Answer answer = rig_.Query(kKeys, from, to);
    const uint64_t seconds = answer.summary().total().samples() / 10;
    EXPECT_EQ(CountsOf(answer), seconds == 0 ? Counts() : Times(truth_, seconds));
    return seconds;
  }
  std::vector<std::pair<int64_t, int64_t>> Gaps() const {
    std::vector<std::pair<int64_t, int64_t>> gaps;
    for (const v1::Answer answer = rig_.Query(""); const v1::TimeRange& gap : answer.summary().gaps()) {
      gaps.emplace_back(gap.start().seconds() - kMidnight, gap.end().seconds() - kMidnight);
    }
    return gaps;
  }
  static void Overwrite(const std::string& path, uint64_t offset, size_t bytes) {
    std::fstream(path, std::ios::in | std::ios::out).seekp(static_cast<int64_t>(offset)) << std::string(bytes, 'x');
  }

  const Window second_ = Load{}.Second();
  const Counts truth_ = CountsOf(AnswerOf(std::vector{std::make_shared<const Window>(second_)}, kKeys));
  HistoryRig rig_{16 << 20, 64 << 20};
};

TEST_F(RetentionTest, OlderWindowsAreLongerAndAlignedAndAddUpExactly) {
  rig_.Add(second_, 7, 8000);
  for (int run = 0; run < 2; ++run, rig_.Restart()) {
    EXPECT_EQ(Seconds(), 7993);
    EXPECT_EQ(Seconds(7701, 7702), 1);
    EXPECT_EQ(Seconds(1001, 1002), 10);
    EXPECT_EQ(Seconds(1000, 1010), 10);
    EXPECT_EQ(Seconds(-1000, 100), 293);
    EXPECT_EQ(Seconds(-1000, 7), 0);
    EXPECT_THAT(Gaps(), IsEmpty());
    EXPECT_EQ(rig_.Query("", 0, 100).summary().longest_window().seconds(), 300);
  }
  EXPECT_LE(rig_.Segments("-1s.memd").size(), 7);
}

TEST_F(RetentionTest, RestartsAndLateSamplesAtAnyMomentCountOnce) {
  std::mt19937 random(1);
  Window late = second_;
  late.late = true;
  uint64_t added = 0;
  int64_t covered = 0;
  for (int64_t now = 0; now < 2000; ++now, ++added, ++covered) {
    if (random() % 50 == 0) {
      rig_.Restart();
      now += static_cast<int64_t>(random() % 30);
    }
    rig_.Add(second_, now, now + 1);
    if (random() % 10 == 0) {
      const int64_t earlier = now - static_cast<int64_t>(random() % (random() % 4 == 0 ? 700 : 20));
      rig_.Add(late, earlier, earlier + 1);
      ++added;
    }
    if (now % 37 == 0) {
      ASSERT_EQ(Seconds(), added + 1) << now;
    }
  }
  EXPECT_EQ(Seconds(), added);
  EXPECT_EQ(rig_.Query("").summary().covered().seconds(), covered);
}

TEST_F(RetentionTest, ADaemonThatRestartsWithinASecondAddsToIt) {
  rig_.Add(second_, 0, 3);
  rig_.Restart();
  rig_.Add(second_, 2, 4);
  EXPECT_EQ(Seconds(2, 3), 2);
  EXPECT_EQ(rig_.Query("").summary().covered().seconds(), 4);
}

TEST_F(RetentionTest, AClockSetAheadLeavesAGapAndDeletesNothing) {
  constexpr int64_t kYear = 365 * 86'400L;
  rig_.Add(second_, 0, 25);
  rig_.Add(second_, 31, 40);
  rig_.Add(second_, kYear, kYear + 400);
  EXPECT_EQ(Seconds(), 434);
  EXPECT_THAT(Gaps(), ElementsAre(std::pair(25, 31), std::pair(40, kYear)));
}

TEST_F(RetentionTest, AClockSetBackALittleCostsTheRepeatedSeconds) {
  rig_.Add(second_, 0, 100);
  rig_.Add(second_, 80, 99);
  rig_.Add(second_, 100, 110);
  EXPECT_EQ(Seconds(), 110);
  EXPECT_EQ(rig_.Query("").summary().ledger().repeated(), 190);
}

TEST_F(RetentionTest, AClockSetBackFarHidesOnlyWhatItOverlaps) {
  rig_.Add(second_, 0, 1000);
  rig_.Add(second_, -5000, -4990);
  EXPECT_EQ(Seconds(), 1010);
  rig_.Add(second_, 505, 520);
  for (int run = 0; run < 2; ++run, rig_.Restart()) {
    EXPECT_EQ(Seconds(500, 520), 15);
    EXPECT_THAT(Gaps(), ElementsAre(std::pair(-4990, 0), std::pair(500, 505)));
  }
}

TEST_F(RetentionTest, ATornOrDamagedSegmentCostsOnlyWhatIsHit) {
  rig_.Add(second_, 0, 9);
  const std::string path = rig_.Segments().at(0);
  const uint64_t record_bytes = std::filesystem::file_size(path) / 9;
  std::filesystem::resize_file(path, 9 * record_bytes - 1);
  Overwrite(path, 0, 1);                      // A magic number.
  Overwrite(path, 2 * record_bytes + 40, 1);  // A head.
  rig_.Restart();
  EXPECT_THAT(rig_.retention->warnings(), ElementsAre(HasSubstr("torn or damaged")));
  EXPECT_GT(rig_.history->totals().usage.damaged_until, absl::UnixEpoch());
  EXPECT_EQ(Seconds(), 6);

  const WindowPtr hit = rig_.OfLength(1).at(3);
  for (const StoredTable& table : hit->tables) Overwrite(path, table.offset + table.bytes / 2, 1);
  EXPECT_EQ(Seconds(), 5);
  EXPECT_THAT(rig_.Query("").summary().source().warnings(), ElementsAre(HasSubstr("damaged")));
  rig_.Add(second_, 10, 400);
  EXPECT_EQ(Seconds(), 395);
  EXPECT_THAT(Gaps(), ElementsAre(std::pair(2, 3), std::pair(5, 6), std::pair(8, 10)));
}

TEST_F(RetentionTest, OtherTiersStandInForALostSegment) {
  for (const char* tier : {"-1s.memd", "-10s.memd", "-300s.memd"}) {
    HistoryRig rig(16 << 20, 64 << 20);
    rig.Add(second_, 0, 320);
    WriteFile(rig.Segments(tier).at(0), "nothing of use");
    rig.Restart();
    rig.Add(second_, 320, 700);
    EXPECT_EQ(CountsOf(rig.Query(kKeys)), Times(truth_, 700)) << tier;
  }
}

TEST_F(RetentionTest, AFullDiskIsReportedAndCaughtUpWith) {
  rig_.Add(second_, 0, 5);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit full{100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &full);
  rig_.Add(second_, 5, 50);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(rig_.history->totals().usage.disk_error, HasSubstr("too large"));
  EXPECT_EQ(Seconds(), 50);
  EXPECT_LE(rig_.Segments().size(), 2);

  rig_.Add(second_, 50, 51);
  EXPECT_EQ(rig_.history->totals().usage.disk_error, "");
  rig_.Restart();
  EXPECT_THAT(rig_.retention->warnings(), IsEmpty());
  EXPECT_EQ(Seconds(), 51);
}

TEST_F(RetentionTest, WindowsAfterSegmentsWereDeletedSurviveARestart) {
  rig_.Add(second_, 0, 18);
  for (const std::string& path : rig_.Segments()) std::filesystem::remove(path);
  rig_.Add(second_, 18, 50);
  rig_.Restart();
  EXPECT_EQ(Seconds(10, 50), 40);
}

class SmallVolumeTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("none", volume_.path().c_str(), "tmpfs", 0, "size=2m") != 0) {
      GTEST_SKIP() << "mounting a small volume needs root";
    }
    Start();
  }
  void TearDown() override { umount2(volume_.path().c_str(), MNT_DETACH); }

  // Whatever was in memory alone is gone.
  void Start() {
    retention_.reset();
    history_.emplace();
    retention_.emplace(*history_, Archive::Open(volume_.path(), 1 << 30).value(), 16 << 20, clock_);
  }
  void Run(int64_t seconds) {
    for (const int64_t end = now_ + seconds; now_ < end; ++now_) {
      history_->Append(At(busy_, now_));
      clock_.SleepFor(absl::Seconds(1));
      retention_->Work();
    }
  }
  // As another program would.
  void Fill(size_t bytes = 2 << 20) const {
    std::ofstream(volume_ / "filler", std::ios::app) << std::string(bytes, 'x');
  }
  History::Usage usage() const { return history_->totals().usage; }
  bool HasTheLastSecond() const { return CoverageOf(history_->All()).end() == absl::FromUnixSeconds(kMidnight + now_); }

  const TempDir volume_;
  const Window busy_ = Load{.samples = 500, .functions = 100}.Second();
  FakeClock clock_;
  std::optional<History> history_;
  std::optional<Retention> retention_;
  int64_t now_ = 0;
};

TEST_F(SmallVolumeTest, TheNewestWindowsTakeThePlaceOfTheOldest) {
  for (int second = 0; second < 280; ++second) {
    Run(1);
    ASSERT_EQ(usage().disk_error, "") << second;
  }
  Start();
  EXPECT_TRUE(HasTheLastSecond());
  EXPECT_LT(history_->totals().windows, 280);
}

TEST_F(SmallVolumeTest, HistoryShrinksOnlyForAFillThatLastsAndThenGrowsAgain) {
  Run(100);
  const uint64_t before = usage().disk_bytes;
  Fill();
  Run(20);
  EXPECT_THAT(usage().disk_error, HasSubstr("No space"));
  EXPECT_GE(usage().disk_bytes, before);

  for (int second = 0; second < 130; ++second) {
    Fill();
    Run(1);
  }
  EXPECT_LT(usage().disk_bytes, before);
  std::filesystem::remove(volume_ / "filler");
  Run(10);  // More windows are waiting than the volume holds, so they take several rounds.
  EXPECT_EQ(usage().disk_error, "");
  EXPECT_GT(usage().disk_bytes, before);
  Start();
  EXPECT_TRUE(HasTheLastSecond());
}

TEST_F(SmallVolumeTest, AVolumeThatIsFilledBitByBitCostsNoHistoryForAWhile) {
  Run(60);
  for (int second = 0; second < 110; ++second) {
    const uint64_t before = usage().disk_bytes;
    Fill(12 << 10);
    Run(1);
    ASSERT_GE(usage().disk_bytes, before) << second;
  }
  EXPECT_THAT(usage().disk_error, HasSubstr("No space"));
}

TEST_F(SmallVolumeTest, StoppingOnAFullDiskMakesRoomAtOnce) {
  Run(100);
  Fill();
  Run(20);
  history_->End();
  retention_->Work();
  Start();
  EXPECT_TRUE(HasTheLastSecond());
}

TEST_F(RetentionTest, AnswersNeverMixLatencyThresholds) {
  for (const int64_t start : {0, 5}) {
    auto source = std::make_shared<v1::Source>();
    source->set_min_latency_cycles(start == 0 ? 3 : 300);
    Window window = second_;
    window.source = source;
    rig_.Restart();
    rig_.Add(window, start, start == 0 ? 5 : 30);
  }
  EXPECT_EQ(Seconds(), 25);
  EXPECT_THAT(rig_.Query("").summary().source().warnings(), ElementsAre(HasSubstr("thresholds differ")));
}

TEST_F(RetentionTest, TheDirectoryIsPrivateAndTakesOneDaemon) {
  const std::string other = rig_.directory.Write("history/notes.txt", "not ours");
  rig_.Restart();
  rig_.Add(second_, 0, 1);
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(rig_.directory / "history").permissions(), perms::owner_all);
  EXPECT_EQ(std::filesystem::status(rig_.Segments(".memd").at(0)).permissions(),
            perms::owner_read | perms::owner_write);
  EXPECT_TRUE(std::filesystem::exists(other));
  EXPECT_TRUE(absl::IsAlreadyExists(Archive::Open(rig_.directory.path(), 1 << 20).status()));

  const TempDir trap;
  std::filesystem::create_directory_symlink(rig_.directory.path(), trap / "history");
  EXPECT_TRUE(absl::IsFailedPrecondition(Archive::Open(trap.path(), 1 << 20).status()));
}

TEST_F(RetentionTest, SmallBudgetsCostDetailAndTheOldestTimeButNoTotals) {
  constexpr size_t kBudget = 1 << 20;
  const Window busy = Load{.samples = 2000, .workloads = 5, .functions = 500, .max_bytes = kBudget / 32}.Second();
  const Counts totals = CountsOf(AnswerOf(std::vector{std::make_shared<const Window>(busy)}, "workload,mem"));
  for (const uint64_t disk_bytes : {size_t{0}, kBudget}) {
    HistoryRig rig(kBudget, disk_bytes);
    for (int64_t now = 0; now < 700; ++now) {
      rig.Add(busy, now, now + 1);
      ASSERT_LE(rig.history->totals().usage.memory_bytes, kBudget);
      ASSERT_LE(rig.BytesOnDisk(), disk_bytes);
    }
    EXPECT_EQ(CountsOf(rig.Query("workload,mem")), Times(totals, 700));
    EXPECT_LT(rig.Query("symbol").summary().row_samples(), 700 * 2000);
  }
}

TEST_F(RetentionTest, AnswersNeverMixKindsOfLatency) {
  for (const int64_t start : {0, 5}) {
    v1::Source source;
    source.set_latency_kind(start == 0 ? "old" : "new");
    Window window = second_;
    window.source = std::make_shared<v1::Source>(source);
    rig_.Add(window, start, start == 0 ? 5 : 400);
  }
  EXPECT_EQ(Seconds(), 395);
  EXPECT_THAT(rig_.Query("").summary().source().warnings(), ElementsAre(HasSubstr("kinds of latency differ")));
  EXPECT_EQ(Seconds(0, 5), 5);
}

TEST_F(RetentionTest, AReaderOnAnotherThreadGetsEachSecondAtMostOnce) {
  constexpr int64_t kSeconds = 1000;
  History& history = *rig_.history;
  const std::jthread retention([&] {
    while (rig_.retention->Work(absl::Seconds(1))) continue;
  });
  const std::jthread writer([&] {
    for (int64_t now = 0; now < kSeconds; ++now) history.Append(At(second_, now));
    history.End();
  });
  uint64_t sequence = 0;
  for (bool ended = false; !ended;) {
    const History::Batch batch = history.WaitFrom(sequence, absl::Seconds(1));
    for (const WindowPtr& window : batch.windows) {
      ASSERT_GE(window->first_sequence, sequence);
      ASSERT_EQ(AnswerOf({&window, 1}, "").summary().total().samples(), 10 * window->parts);
      sequence = window->last_sequence + 1;
    }
    ended = batch.ended;
  }
  EXPECT_EQ(sequence, history.next_sequence());
}

TEST_F(RetentionTest, AStuckDiskCostsOldSecondsRatherThanMemory) {
  History history(1, 10 * second_.memory_bytes());
  for (int64_t now = 0; now < 100; ++now) history.Append(At(second_, now));
  EXPECT_EQ(CoverageOf(history.All()).start(), absl::FromUnixSeconds(kMidnight + 89));
}

}  // namespace
}  // namespace memd::fixtures
