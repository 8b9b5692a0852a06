// What must hold for any input, tried on seeded random ones.

#include <gtest/gtest.h>

#include <random>

#include "daemon/engine/engine.h"
#include "daemon/history/assembler.h"
#include "daemon/pipeline/handoff.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/sources/recording.h"
#include "profile/query/window_query.h"
#include "profile/window/roles.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/spe_record.h"
#include "test/fixtures/windows.h"

namespace memd::fixtures {
namespace {

constexpr size_t kUnthinned = size_t{1} << 30;

// A stream that gives a random number of bytes at a time.
class Trickle final : public Input {
 public:
  Trickle(std::string bytes, uint64_t seed) : whole_(std::move(bytes)), random_(seed) {}
  absl::StatusOr<size_t> ReadAt(uint64_t offset, std::span<uint8_t> buffer) override {
    return whole_.ReadAt(offset, buffer.first(std::min<size_t>(buffer.size(), 1 + random_() % (1 << random_() % 12))));
  }
  std::optional<uint64_t> size() const override { return std::nullopt; }

 private:
  MemoryInput whole_;
  std::mt19937_64 random_;
};

class PropertiesTest : public ::testing::TestWithParam<uint64_t> {
 protected:
  uint32_t Between(uint32_t least, uint32_t most) { return least + random_() % (most - least + 1); }

  std::string RandomRecording() {
    Simulation{.records_per_cpu_second = Between(250, 900),
               .cpus = Between(1, 9),
               .seconds = Between(2, 8),
               .seed = random_(),
               .context_packets = Between(0, 1) == 0,
               .padded = Between(0, 1) == 0}
        .WriteTo(directory_.path());
    return directory_ / "simulated.data";
  }

  // As a daemon makes them, with any number of threads, rate of detail and budget. Naming catches up only now and
  // then, and `max_queued_bytes` may wait for it.
  std::vector<WindowPtr> WindowsOf(const std::string& path, size_t max_queued_bytes) {
    Plan plan = WindowPlan(Between(0, 1) * Between(1, 100));
    const std::unique_ptr<RecordingSource> source = RecordingSource::Open(path).value();
    Pipeline pipeline(plan, *source, {.threads = Between(1, 3), .max_tally_bytes = size_t{1} << Between(19, 24)});
    Handoff handoff({.max_bytes = max_queued_bytes, .exact_tables = kExactWindowTables});
    DirectOpener opener;
    const Clock clock;
    Finder finder(opener, clock, {});
    Symbolizer symbolizer(finder);
    Assembler assembler(plan, symbolizer, {.max_window_bytes = size_t{1} << Between(10, 22)});
    std::vector<WindowPtr> windows;
    const auto catch_up = [&] {
      handoff.Close();
      while (const std::unique_ptr<Delivery> delivery = handoff.Receive())
        assembler.Add(*delivery,
                      [&](Window window) { windows.push_back(std::make_shared<Window>(std::move(window))); });
    };
    const absl::Status status = pipeline.Run([&](Delivery delivery) {
      if (delivery.settled == absl::InfiniteFuture() || Between(0, 3) == 0) catch_up();
      handoff.Send(std::move(delivery));
      return absl::OkStatus();
    });
    EXPECT_TRUE(status.ok()) << status;
    catch_up();
    return windows;
  }

  // In groups of random sizes, and those again, down to one.
  WindowPtr AddUp(std::vector<WindowPtr> windows, size_t max_bytes) {
    std::ranges::shuffle(windows, random_);
    while (windows.size() > 1) {
      const uint32_t count = Between(2, windows.size());
      const auto first = windows.begin() + Between(0, windows.size() - count);
      std::vector<WindowPtr> unreadable;
      *first = std::make_shared<Window>(MergeWindows({first, count}, 300, max_bytes, unreadable));
      windows.erase(first + 1, first + count);
    }
    return windows.at(0);
  }

  static v1::Answer FileAnswer(const std::string& path, absl::string_view keys) {
    v1::Answer answer;
    EXPECT_TRUE(NewEngine({.path = path})->Query(Ask(keys), Into(answer)).ok());
    return answer;
  }

  static std::string RowsOf(v1::Answer answer) {
    std::vector<std::string> rows;
    for (v1::Row& row : *answer.mutable_rows()) {
      row.mutable_measures()->clear_errors();  // They are rounded each time that they are stored.
      rows.push_back(row.SerializeAsString());
    }
    std::ranges::sort(rows);
    return absl::StrJoin(rows, "");
  }

  std::mt19937_64 random_{GetParam()};
  const TempDir directory_;
};

TEST_P(PropertiesTest, AnySplitOfAStreamHasTheSameRecords) {
  Recording recording(
      {.pipe = true, .compression = Between(0, 1) == 0 ? std::nullopt : std::optional(perf::RecordType::kCompressed2)});
  const RecordWriter event = recording.AddSpeEvent({kNeoverseN1});
  for (uint64_t time_ns = 1; time_ns < 300; ++time_ns) {
    recording.Add(Between(0, 3) == 0 ? event.Write(time_ns, 0, perf::Comm{{1, 1}, std::string(Between(0, 40), 'a')})
                                     : event.Write({.time_ns = time_ns}));
    if (Between(0, 20) == 0) recording.AddTrace(0, std::string(Between(1, 900), static_cast<char>(time_ns)));
  }
  const auto contents = [](Input&& input) {
    std::vector<uint8_t> all;
    perf_data::RecordStream stream(input, std::endian::little, perf_data::kPreambleSize, std::nullopt);
    for (perf_data::Item item; !std::holds_alternative<perf_data::EndOfRecords>(item = stream.Next().value());) {
      std::visit(
          [&](const auto& each) {
            if constexpr (requires { each.bytes; }) all.insert(all.end(), each.bytes.begin(), each.bytes.end());
            if constexpr (requires { each.body; }) all.insert(all.end(), each.body.begin(), each.body.end());
          },
          item);
    }
    return all;
  };
  const std::string bytes = recording.Build();
  const std::vector<uint8_t> whole = contents(MemoryInput(bytes));
  EXPECT_GT(whole.size(), 10'000);
  EXPECT_EQ(contents(Trickle(bytes, random_())), whole);
}

TEST_P(PropertiesTest, MergingWithoutThinningIsAssociativeAndCommutative) {
  std::vector<WindowPtr> seconds;
  for (uint32_t second = Between(3, 7); second > 0; --second) {
    seconds.push_back(std::make_shared<Window>(
        At(Load{Between(1, 200), Between(1, 9), Between(1, 30), Between(1, 8), random_()}.Second(), second)));
  }
  const WindowPtr sum = AddUp(seconds, kUnthinned);
  for (const Role& role : Roles()) {
    const std::string keys = JoinNames(role.keys, ",");
    EXPECT_TRUE(RowsOf(AnswerOf({&sum, 1}, keys)) == RowsOf(AnswerOf(seconds, keys))) << keys;
  }
}

TEST_P(PropertiesTest, ADaemonsTotalsAreTheFiles) {
  const std::string path = RandomRecording();
  const WindowPtr sum = AddUp(WindowsOf(path, kUnthinned), size_t{1} << Between(10, 22));
  constexpr absl::string_view kTotals = "workload,op,mem,hops,snoop,tlb";
  const v1::Answer file = FileAnswer(path, kTotals);
  const v1::Answer daemon = AnswerOf({&sum, 1}, kTotals);
  EXPECT_EQ(CountsOf(daemon), CountsOf(file));
  EXPECT_EQ(daemon.summary().total().weight(), file.summary().total().weight());
  EXPECT_EQ(daemon.summary().ledger().DebugString(), file.summary().ledger().DebugString());
}

TEST_P(PropertiesTest, TheLedgerAddsUpUnderAnyLossAndThinning) {
  const std::string path = RandomRecording();
  const WindowPtr sum = AddUp(WindowsOf(path, size_t{1} << Between(12, 20)), size_t{1} << Between(8, 16));
  const v1::Answer file = FileAnswer(path, "symbol");
  for (const auto& [keys, filters] : {std::pair("symbol", ""),
                                      {"workload", "mem=L1"},
                                      {"mem", "comm=cache"},
                                      {"events,code", ""},
                                      {"line", "op=load"}}) {
    v1::Answer answer;
    ASSERT_TRUE(WindowQuery::Parse(Ask(keys, filters))
                    ->Answer({&sum, 1}, {.source = {}, .max_row_bytes = size_t{1} << Between(10, 20)}, Into(answer))
                    .ok());
    const v1::Ledger& ledger = answer.summary().ledger();
    uint64_t in_rows = 0;
    for (const auto& [row, samples] : CountsOf(answer)) in_rows += samples;
    if (absl::string_view(keys) != "line") {
      EXPECT_EQ(in_rows, ledger.counted()) << keys;
    }
    EXPECT_EQ(ledger.counted() + ledger.filtered() + ledger.not_memory(), ledger.decoded()) << keys;
    EXPECT_EQ(ledger.decoded() + ledger.overrun(), file.summary().ledger().decoded()) << keys;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, PropertiesTest, ::testing::Range<uint64_t>(1, 13));

}  // namespace
}  // namespace memd::fixtures
