// From deliveries to windows.

#include "daemon/history/assembler.h"

#include <gmock/gmock.h>

#include "daemon/history/history.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/replay.h"
#include "profile/schema/measures_proto.h"
#include "test/fixtures/files.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/windows.h"

namespace memd {
namespace {

using fixtures::Counts;
using ::testing::ElementsAre;

constexpr absl::Time kStart = absl::FromUnixSeconds(fixtures::kMidnight);

class AssemblerTest : public ::testing::Test {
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
    Assembler assembler(plan_, symbolizer_, {.max_window_bytes = max_window_bytes_});
    const absl::Status status = Pipeline(plan_, source, {}).Run([&](Delivery delivery) {
      edit(delivery);
      assembler.Add(delivery, [&](Window window) {
        EXPECT_LE(window.coverage.end(), clock_.Now());
        windows_.emplace_back(absl::ToInt64Seconds(window.coverage.start() - kStart), window.ledger.decoded());
        history.Append(std::move(window));
      });
      return windows_.size() < max_windows ? absl::OkStatus() : absl::CancelledError();
    });
    EXPECT_EQ(status.ok(), !options.loop);
  }
  static v1::Answer Ask(const History& history, absl::string_view keys) {
    return fixtures::AnswerOf(history.All(), keys);
  }
  // The truth without its symbols.
  Counts ClassTruth() const {
    Counts counts;
    for (const auto& [row, samples] : truth_)
      counts[row.substr(0, row.find(',')) + row.substr(row.find(',', row.find(',') + 1))] += samples;
    return counts;
  }

  const fixtures::TempDir directory_;
  Plan plan_ = WindowPlan();
  size_t max_window_bytes_ = 2 << 20;
  fixtures::FakeClock clock_;
  DirectOpener opener_;
  Finder finder_{opener_, clock_, {}};
  Symbolizer symbolizer_{finder_};
  Counts truth_;
  std::vector<std::pair<int, int>> windows_;  // Each one's second and its samples.
};

TEST_F(AssemblerTest, AReplayAtMaxEndsAtTheStartAndIsExact) {
  History history;
  Replay({.cpus = 2, .seconds = 3}, {.ends_now = true}, history);
  EXPECT_THAT(windows_, ElementsAre(std::pair(-3, 2000), std::pair(-2, 2000), std::pair(-1, 2000)));
  EXPECT_EQ(clock_.Now(), kStart);
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "comm,symbol,op,mem,hops,snoop,tlb")), truth_);
}

TEST_F(AssemblerTest, ALoopKeepsPaceAndItsNames) {
  History history;
  Replay({.cpus = 2, .seconds = 4}, {.speed = 2, .loop = true}, history, 4);
  EXPECT_THAT(windows_, ElementsAre(std::pair(0, 4000), std::pair(1, 4000), std::pair(2, 4000), std::pair(3, 4000)));
  for (auto& [row, samples] : truth_) samples *= 2;
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "comm,symbol,op,mem,hops,snoop,tlb")), truth_);
}

TEST_F(AssemblerTest, ATightBudgetCostsDetailButNotTotalsOrTime) {
  max_window_bytes_ = 16 << 10;
  History history;
  Replay({.records_per_cpu_second = 500, .cpus = 2, .seconds = 20, .plain_functions = 5000}, {}, history);
  EXPECT_LE(history.All().at(0)->packed_bytes(), max_window_bytes_);
  EXPECT_EQ(history.totals().windows, 20);
  EXPECT_EQ(fixtures::CountsOf(Ask(history, "workload,op,mem,hops,snoop,tlb")), ClassTruth());
  const v1::Summary functions = Ask(history, "symbol").summary();
  EXPECT_LT(functions.row_samples(), functions.total().samples());
  EXPECT_EQ(functions.ledger().decoded(), functions.ledger().counted() + functions.ledger().not_memory());
}

TEST_F(AssemblerTest, ThinnedDetailHasExactTotalsAndEstimatesEachFunction) {
  const fixtures::Simulation simulation{.records_per_cpu_second = 5000, .seconds = 10, .is_steady = true};
  History whole;
  Replay(simulation, {}, whole);
  plan_ = WindowPlan(1000);
  History thinned;
  Replay(simulation, {}, thinned);

  const v1::Answer exact = Ask(whole, "symbol,comm");
  const v1::Answer answer = Ask(thinned, "symbol,comm");
  EXPECT_EQ(FromProto(answer.summary().total()).rank(), FromProto(exact.summary().total()).rank());
  EXPECT_LT(answer.summary().row_samples(), 0.1 * answer.summary().total().samples());
  EXPECT_GT(Ask(thinned, "symbol").summary().row_samples(), 5 * answer.summary().row_samples());
  EXPECT_EQ(fixtures::CountsOf(Ask(thinned, "workload,op,mem,hops,snoop,tlb")), ClassTruth());
  std::map<std::string, v1::Measures> estimates;
  for (const v1::Row& row : answer.rows()) estimates[absl::StrJoin(row.values(), ",")] = row.measures();
  EXPECT_FALSE(estimates.contains("other,other"));
  for (int i = 0; i < 3; ++i) {
    const v1::Row& row = exact.rows(i);
    const v1::Measures& estimate = estimates[absl::StrJoin(row.values(), ",")];
    EXPECT_NEAR(1.0 * estimate.samples() / row.measures().samples(), 1, 0.15) << row.values(0);
    EXPECT_NEAR(1.0 * estimate.scaled_weight() / row.measures().scaled_weight(), 1, 0.15) << row.values(0);
  }
}

TEST(OpenWindowTest, ShrinkingFreesMemoryAndKeepsTheTotals) {
  constexpr uint32_t kSamples = 20'000;
  Window window = fixtures::Load{.samples = kSamples, .workloads = 8, .functions = 2000}.Second();
  WindowBuilder tables(256 << 10);
  TableParser parser;
  ASSERT_TRUE(tables.AddWindow(window, parser).ok());
  const size_t before = tables.bytes();
  tables.Shrink();
  EXPECT_LT(tables.bytes(), before * 2 / 3);
  std::move(tables).Finish(window);
  const WindowPtr shrunk = std::make_shared<const Window>(std::move(window));
  EXPECT_EQ(fixtures::AnswerOf({&shrunk, 1}, "workload").summary().row_samples(), kSamples);
}

TEST(ThinnerTest, ABurstHasAllItsDetailAndALastingLoadTheRate) {
  Thinner thinner(1000);
  SampleBatch batch;
  batch.set_size(100);
  Candidates all;
  Candidates kept;
  Importance().Weigh(batch, all);
  int64_t second = 0;
  const auto rows_of = [&](size_t samples) {
    size_t rows = 0;
    ++second;
    for (size_t done = 0; done < samples; done += 100) {
      thinner.Choose(all, kept);
      const size_t chosen = kept.size;
      thinner.Note(second, chosen, /*boost=*/1);
      rows += chosen;
    }
    return rows;
  };
  for (int i = 0; i < 10; ++i) EXPECT_EQ(rows_of(5000), 5000);
  EXPECT_LT(rows_of(500'000), 12'000);
  for (int i = 0; i < 3; ++i) rows_of(100'000);
  EXPECT_NEAR(rows_of(100'000), 1000, 150);
  rows_of(500);
  rows_of(500);
  EXPECT_EQ(rows_of(500), 500);
}

TEST_F(AssemblerTest, QuietSecondsGetWindowsLateSamplesTheirOwnAndLongSilenceNone) {
  Assembler assembler(plan_, symbolizer_, {});
  std::vector<std::string> seen;
  const auto deliver = [&](int64_t settled, const std::vector<int64_t>& seconds) {
    Delivery delivery{{}, Catalog().TakeSnapshot(), absl::FromUnixSeconds(settled), {}};
    for (const int64_t second : seconds) {
      delivery.tallies.emplace_back().second = second;
      for (const Plan::TablePlan& table : plan_.tables)
        delivery.tallies.back().tables.emplace_back(table.packer.words());
    }
    assembler.Add(delivery, [&](const Window& window) {
      seen.push_back(std::to_string(absl::ToUnixSeconds(window.coverage.start())) + (window.late ? " late" : ""));
    });
  };
  deliver(13, {10, 13});
  deliver(14, {11});
  deliver(5000, {});
  deliver(5001, {});
  EXPECT_THAT(seen, ElementsAre("10", "11", "12", "11 late", "13", "5000"));
}

}  // namespace
}  // namespace memd
