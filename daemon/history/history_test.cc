// From deliveries to windows, and windows within a budget.

#include "daemon/history/history.h"

#include <gmock/gmock.h>

#include <thread>

#include "daemon/history/assembler.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/replay.h"
#include "profile/window_query.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"

namespace memd {
namespace {

using fixtures::Counts;
using ::testing::ElementsAre;

constexpr absl::Time kStart = absl::FromUnixSeconds(1'800'000'000);

class FakeClock final : public Clock {
 public:
  absl::Time Now() const override { return now_; }
  void SleepFor(absl::Duration duration) override { now_ += duration; }

 private:
  absl::Time now_ = kStart;
};

class HistoryTest : public ::testing::Test {
 protected:
  // Replays a simulation, for at most `max_windows`. `edit` may change each delivery.
  void Replay(
      const fixtures::Simulation& simulation, ReplaySource::Options options, History& history,
      size_t max_windows = 9999, const std::function<void(Delivery&)>& edit = [](Delivery&) {}) {
    truth_ = simulation.WriteTo(directory_.path());
    options.path = directory_ / "simulated.data";
    options.first_ns = 100'000'000'000;
    options.last_ns = options.first_ns + simulation.seconds * 1'000'000'000ULL - 1;
    options.start = kStart;
    ReplaySource source(options, clock_);
    Assembler assembler(plan_, symbolizer_, {.max_window_bytes = history.max_window_bytes()});
    const absl::Status status = Pipeline(plan_, source, {}).Run([&](Delivery delivery) {
      edit(delivery);
      assembler.Add(delivery, [&](Window window) {
        EXPECT_LE(window.end(), clock_.Now());
        windows_.emplace_back(absl::ToInt64Seconds(window.start - kStart), window.ledger.decoded());
        history.Append(std::move(window));
      });
      return windows_.size() < max_windows ? absl::OkStatus() : absl::CancelledError();
    });
    EXPECT_EQ(status.ok(), !options.loop);
  }
  static v1::Answer Ask(const History& history, absl::string_view keys) {
    v1::QueryRequest request = fixtures::Ask(keys);
    request.set_no_demangle(true);
    v1::Answer answer;
    EXPECT_TRUE(WindowQuery::Parse(request)
                    ->Answer(history.Between(absl::InfinitePast(), absl::InfiniteFuture()), {}, fixtures::Into(answer))
                    .ok());
    return answer;
  }
  // The truth without its symbols.
  Counts ClassTruth() const {
    Counts counts;
    for (const auto& [row, samples] : truth_)
      counts[row.substr(0, row.find(',')) + row.substr(row.find(',', row.find(',') + 1))] += samples;
    return counts;
  }

  const fixtures::TempDir directory_;
  const Plan plan_ = WindowPlan();
  FakeClock clock_;
  DirectOpener opener_;
  Symbolizer symbolizer_{opener_, {}};
  Counts truth_;
  std::vector<std::pair<int, int>> windows_;  // Each one's second and its samples.
};

TEST_F(HistoryTest, AReplayAtMaxEndsAtTheStartAndIsExact) {
  History history(64 << 20);
  Replay({.cpus = 2, .seconds = 3}, {.ends_now = true}, history);
  EXPECT_THAT(windows_, ElementsAre(std::pair(-3, 2000), std::pair(-2, 2000), std::pair(-1, 2000)));
  EXPECT_EQ(clock_.Now(), kStart);
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "comm,symbol,op,mem,hops,snoop,tlb")), truth_);
}

TEST_F(HistoryTest, ALoopKeepsPaceAndItsNames) {
  History history(64 << 20);
  Replay({.cpus = 2, .seconds = 4}, {.speed = 2, .loop = true}, history, 4);
  EXPECT_THAT(windows_, ElementsAre(std::pair(0, 4000), std::pair(1, 4000), std::pair(2, 4000), std::pair(3, 4000)));
  for (auto& [row, samples] : truth_) samples *= 2;
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "comm,symbol,op,mem,hops,snoop,tlb")), truth_);
}

TEST_F(HistoryTest, ATightBudgetCostsDetailButNotTotalsOrTime) {
  constexpr size_t kBudget = 4 << 20;
  History history(kBudget);
  Replay({.records_per_cpu_second = 500, .cpus = 2, .seconds = 80, .plain_functions = 5000}, {}, history);
  EXPECT_LE(history.totals().bytes, kBudget);
  EXPECT_EQ(history.totals().windows, 80);
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "workload,op,mem,hops,snoop,tlb")), ClassTruth());
  const v1::Summary functions = Ask(history, "symbol").summary();
  EXPECT_GT(functions.folded().samples(), 0);
  EXPECT_EQ(functions.ledger().decoded(), functions.ledger().counted() + functions.ledger().not_memory());
}

TEST_F(HistoryTest, DroppedTablesShowAsFoldedDetail) {
  History history(64 << 20);
  Replay({.cpus = 2, .seconds = 1}, {}, history, 9999, [](Delivery& delivery) {
    for (Tally& tally : delivery.tallies) {
      while (tally.tables.size() > EssentialTables()) tally.tables.pop_back();
    }
  });
  const v1::Answer answer = Ask(history, "symbol");
  EXPECT_EQ(fixtures::CountsOf(answer), (Counts{{"other", answer.summary().folded().samples()}}));
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "workload,op,mem,hops,snoop,tlb")), ClassTruth());
}

TEST_F(HistoryTest, QuietSecondsGetWindowsLateSamplesTheirOwnAndLongSilenceNone) {
  Assembler assembler(plan_, symbolizer_, {});
  std::vector<std::string> seen;
  const auto deliver = [&](int64_t settled, const std::vector<int64_t>& seconds) {
    Delivery delivery{{}, Catalog().TakeSnapshot(), absl::FromUnixSeconds(settled), {}};
    for (const int64_t second : seconds) {
      delivery.tallies.emplace_back().second = second;
      delivery.tallies.back().tables.emplace_back(plan_.tables[0].words());
    }
    assembler.Add(delivery, [&](const Window& window) {
      seen.push_back(std::to_string(absl::ToUnixSeconds(window.start)) + (window.late ? " late" : ""));
    });
  };
  deliver(13, {10, 13});
  deliver(14, {11});
  deliver(5000, {});
  deliver(5001, {});
  EXPECT_THAT(seen, ElementsAre("10", "11", "12", "11 late", "13", "5000"));
}

TEST(HistoryReaderTest, ASlowReaderLearnsWhatItMissed) {
  History history(200'000);
  constexpr uint64_t kWindows = 3000;
  const std::jthread writer([&] {
    for (uint64_t i = 0; i < kWindows; ++i)
      history.Append(
          {absl::FromUnixSeconds(static_cast<int64_t>(i)), false, {}, std::vector<std::string>(TableTypes().size())});
    history.End();
  });
  for (uint64_t sequence = 0; true;) {
    const History::Next next = history.WaitFor(sequence, absl::Seconds(30));
    if (next.ended) break;
    ASSERT_EQ(absl::ToUnixSeconds(next.window->start), next.sequence);
    sequence = next.sequence + 1;
  }
  EXPECT_EQ(history.WaitFor(0, {}).sequence, kWindows - history.totals().windows);
  EXPECT_LT(history.totals().windows, kWindows);
}

}  // namespace
}  // namespace memd
