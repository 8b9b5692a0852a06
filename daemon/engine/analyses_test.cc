// The analyses, on made-up recordings and on snapshots of them.

#include "profile/analysis/analyses.h"

#include <gmock/gmock.h>

#include <random>

#include "daemon/engine/engine.h"
#include "decoders/access.h"
#include "profile/analysis/change.h"
#include "profile/storage/snapshot.h"
#include "profile/storage/stored.h"
#include "profile/window/window_builder.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/spe_record.h"

namespace memd::fixtures {
namespace {

using ::testing::AllOf, ::testing::Contains, ::testing::ElementsAre, ::testing::HasSubstr;

constexpr uint64_t kHeap = Bit(40), kShared = Bit(41), kSecond = 1'000'000'000;
// Neoverse's data sources.
constexpr uint8_t kL1 = 0, kPeer = 9, kOtherChip = 0xD, kRam = 0xE;

// Two processes, 10 and 20, of four threads each.
class AnalysesTest : public ::testing::Test {
 protected:
  AnalysesTest() {
    recording_.SetTwoNodes(2, Bit(36));
    for (const uint32_t pid : {10, 20}) {
      Add(perf::Comm{{pid, pid}, "app", true});
      for (uint32_t tid = pid + 1; tid < pid + 4; ++tid) Add(perf::Fork{{pid, tid}, {pid, pid}});
      Add(perf::Mmap{{pid, pid}, kHeap, Bit(38), 0, "[heap]"});
      Add(perf::Mmap{
          {pid, pid}, kShared * pid, 4096, 0, "/dev/zero (deleted)", {.build_id = "", .inode = 5}, false, false, true});
    }
  }

  void Add(const auto& what) { recording_.Add(event_.Write(1, 0, what)); }
  void Access(SpeRecord record, int count = 1) {
    for (int i = 0; i < count; ++i) {
      record.ticks = kSecond + random_() % (4 * kSecond);
      records_.push_back(record);
    }
  }
  void Load(uint32_t tid, uint64_t address, int count, uint8_t source = kPeer) {
    Access({.context = tid, .latency = 200, .address = address, .source = source}, count);
  }
  void Store(uint32_t tid, uint64_t address, int count) {
    Access({.context = tid, .operation = SpeRecord::kStore, .latency = 2, .address = address}, count);
  }
  void Update(uint32_t tid, uint64_t address, int count = 20) {
    Load(tid, address, count);
    Store(tid, address, count);
  }
  Backend& File() {
    if (file_ != nullptr) return *file_;
    std::ranges::sort(records_, {}, &SpeRecord::ticks);
    for (const SpeRecord& record : records_) recording_.AddTrace(0, record.Encode());
    return *(file_ = NewEngine({directory_.Write("perf.data", recording_.Build())}));
  }
  // Its seconds, each thinned, and then added up and thinned again, as a daemon would.
  std::unique_ptr<Backend> Thinned(size_t max_bytes) {
    std::string bytes;
    const auto append = [&](absl::string_view piece) {
      bytes.append(piece.data(), piece.size());
      return absl::OkStatus();
    };
    EXPECT_TRUE(File().Snapshot({}, append).ok());
    std::vector<WindowPtr> windows =
        ReadStored(std::make_shared<MemoryInput>(std::exchange(bytes, ""))).value().windows;
    std::vector<WindowPtr> unreadable;
    for (WindowPtr& window : windows)
      window = std::make_shared<Window>(MergeWindows({&window, 1}, 1, max_bytes, unreadable));
    const WindowPtr merged = std::make_shared<Window>(MergeWindows(windows, 10, max_bytes, unreadable));
    EXPECT_TRUE(SnapshotWriter(append).Write({}, {&merged, 1}).ok());
    return OpenSnapshot(std::make_shared<MemoryInput>(bytes), "").value();
  }
  static std::map<std::string, std::string> Verdicts(Backend& backend, uint32_t line_bytes = 0) {
    v1::AnalysisRequest request;
    request.set_line_bytes(line_bytes);
    std::map<std::string, std::string> verdicts;
    for (const v1::SharingReport report = AnalyzeSharing(request, backend).value(); const auto& line : report.rows()) {
      verdicts[line.place()] += line.verdict();
    }
    return verdicts;
  }

  const TempDir directory_;
  Recording recording_;
  const RecordWriter event_ = recording_.AddSpeEvent({kNeoverseV2, kNeoverseV2});
  std::mt19937_64 random_{1};
  std::vector<SpeRecord> records_;
  std::unique_ptr<Backend> file_;
};

TEST_F(AnalysesTest, SharingTellsEachKindOfLine) {
  for (uint32_t thread = 0; thread < 4; ++thread) {
    const uint32_t tid = 10 + thread;
    Update(tid, kHeap + 0x1000 + 4UL * thread);
    Update(tid, kHeap + 0x2000);
    for (const uint64_t offset : {0, 8}) Update(tid, kHeap + 0x3000 + offset);  // A lock, and what it guards.
    Update(tid, kHeap + 0x4000 + (thread < 2 ? 0 : 8 * thread), 40);
    if (thread < 2) Update(tid, kHeap + 0x4000, 120);
    thread == 0 ? Store(tid, kHeap + 0x5000, 30) : Load(tid, kHeap + 0x5008, 30);
    Update(tid, kHeap + 0x6000 + 8UL * thread, 2);
    Load(tid, kHeap + 0x7000, 500, kL1);
    Load(tid, kHeap + 0x8000, 100);
    Load(tid, kHeap + 0x9000 + 8UL * thread, 100, kOtherChip);
    Store(tid, kHeap + 0x9000 + 8UL * thread, 100);
  }
  Update(10, kHeap + 0xa000, 100);
  EXPECT_EQ(Verdicts(File()), (std::map<std::string, std::string>{{"[heap]+0x1000", "false"},
                                                                  {"[heap]+0x2000", "true"},
                                                                  {"[heap]+0x3000", "true"},
                                                                  {"[heap]+0x4000", "mixed"},
                                                                  {"[heap]+0x5000", "false"},
                                                                  {"[heap]+0x6000", "unclear"},
                                                                  {"[heap]+0x9000", "unclear"},
                                                                  {"[heap]+0xa000", "unclear"}}));
}

TEST_F(AnalysesTest, SharingJoinsProcessesOnlyInSharedMemory) {
  for (const uint32_t pid : {10, 20}) {
    Update(pid, kHeap + pid / 10 * 8UL, 50);
    Update(pid, kShared * pid + pid / 10 * 8UL, 50);
  }
  EXPECT_EQ(Verdicts(File()),
            (std::map<std::string, std::string>{{"[heap]+0x0", "unclearunclear"}, {"[shm]+0x0", "false"}}));
}

TEST_F(AnalysesTest, SharingGoesByTheSizeOfALine) {
  Update(10, kHeap, 50);
  Update(11, kHeap + 64, 50);
  EXPECT_EQ(Verdicts(File(), 64).at("[heap]+0x40"), "unclear");
  EXPECT_EQ(Verdicts(File(), 128), (std::map<std::string, std::string>{{"[heap]+0x0", "false"}}));
}

TEST_F(AnalysesTest, AThinnedWindowKeepsItsVerdictsAndNoAddress) {
  for (uint32_t thread = 0; thread < 4; ++thread) {
    for (uint64_t pc = 0; pc < 100; ++pc) {
      Access({.pc = pc * 4, .context = 10 + thread, .latency = 200, .address = kHeap + 8UL * thread, .source = kPeer},
             3);
    }
    Store(10 + thread, kHeap + 8UL * thread, 40);
  }
  for (uint64_t line = 1; line < 3000; ++line) Load(20, kHeap + 128 * line, 1);
  const v1::SharingReport report = AnalyzeSharing({}, *Thinned(100'000)).value();
  ASSERT_LT(report.summary().row_samples(), report.summary().total().samples());
  EXPECT_EQ(report.rows(0).verdict(), "false");
  EXPECT_NEAR(static_cast<double>(report.rows(0).stores()), 160, 80);
  EXPECT_EQ(report.rows(0).address(), "");
}

TEST_F(AnalysesTest, LatencyHasPercentilesAndMarksWhereTheCounterStops) {
  for (uint16_t cycles = 101; cycles <= 1080; ++cycles) Access({.context = 10, .latency = cycles, .source = kRam});
  Access({.context = 10, .latency = 4095, .source = kRam}, 20);
  Access({.context = 10, .latency = 5, .source = kL1}, 10);
  Store(10, kHeap, 1000);
  const v1::LatencyReport report = AnalyzeLatency({}, File()).value();
  ASSERT_EQ(report.rows_size(), 6);
  const v1::LatencyReport::Histogram& ram = report.rows(5);
  EXPECT_EQ(ram.group() + ram.level(), "appRAM");
  EXPECT_NEAR(ram.p50(), 600, 2);
  EXPECT_NEAR(ram.p90(), 1000, 2);
  EXPECT_EQ(ram.p99(), 4095);
  EXPECT_EQ(ram.saturated_from(), 4095);
  EXPECT_EQ(report.rows(1).p50(), 5);
  EXPECT_FALSE(report.rows(1).has_p90() || report.rows(1).has_saturated_from());
}

TEST_F(AnalysesTest, TlbGivesAMappingTheSameAdviceUnderAnyFilter) {
  constexpr uint32_t kAccessed = 0x2 | event::kTlbAccess;
  const auto miss = [&](uint32_t pid, int count) {
    Access({.context = pid,
            .events = kAccessed | event::kTlbMiss,
            .latency = 100,
            .translation_latency = 40,
            .address = kHeap},
           count);
  };
  miss(10, 40);
  Access({.context = 10, .events = kAccessed, .latency = 4000, .translation_latency = 1, .address = kHeap}, 1000);
  miss(20, 41);
  for (const char* filters : {"", "tlb=miss", "dso_daddr=[heap]", "pid=10 pid=20 tid=10 tid=20"}) {
    v1::AnalysisRequest request;
    *request.mutable_query() = Ask("", filters);
    const v1::TlbReport report = AnalyzeTlb(request, File()).value();
    ASSERT_EQ(report.rows_size(), 2) << filters;
    EXPECT_EQ(report.rows(0).advice() + ", " + report.rows(1).advice(), "try MADV_HUGEPAGE, leave") << filters;
  }
}

TEST_F(AnalysesTest, TlbCountsHotRangesAlsoAfterThinning) {
  constexpr uint32_t kAccessed = 0x2 | event::kTlbAccess;
  for (int i = 0; i < 20'000; ++i) {
    const bool is_wide = i % 4 != 0;
    Access({.context = is_wide ? 10 : 20,
            .events = kAccessed | event::kTlbMiss,
            .latency = 100,
            .translation_latency = 40,
            .address = kHeap + (random_() % (is_wide ? 2000 : 10) << 21)});
  }
  Access({.context = 10, .events = kAccessed, .latency = 10, .translation_latency = 1, .address = kHeap}, 15'000);
  const v1::TlbReport exact = AnalyzeTlb({}, File()).value();
  ASSERT_EQ(exact.rows_size(), 2);
  EXPECT_EQ(exact.rows(0).miss_rate(), 50);
  EXPECT_NEAR(exact.rows(0).translation_share(), 100.0 * 15'000 * 40 / 2'150'000, 1e-9);
  EXPECT_NEAR(static_cast<double>(exact.rows(0).hot_ranges()), 2000, 50);
  EXPECT_EQ(exact.rows(0).advice(), "try MADV_HUGEPAGE");
  const v1::TlbReport thinned = AnalyzeTlb({}, *Thinned(40'000)).value();
  ASSERT_LT(thinned.summary().row_samples(), thinned.summary().total().samples());
  EXPECT_NEAR(static_cast<double>(thinned.rows(0).misses()), 15'000, 150);
  EXPECT_NEAR(static_cast<double>(thinned.rows(0).hot_ranges()), 2000, 750);  // Three standard errors.
  EXPECT_EQ(thinned.rows(1).hot_ranges(), 10);
}

TEST_F(AnalysesTest, TlbListsAFileThatIsCalledOther) {
  Add(perf::Mmap{{10, 10}, Bit(30), 4096, 0, "/data/other"});
  Access({.context = 10, .events = 0x2 | event::kTlbAccess | event::kTlbMiss, .address = Bit(30)}, 5);
  const v1::TlbReport report = AnalyzeTlb({}, File()).value();
  ASSERT_EQ(report.rows_size(), 1);
  EXPECT_EQ(report.rows(0).mapping(), "other");
}

TEST_F(AnalysesTest, NumaGoesByPhysicalAddressesOrSaysThatItCannot) {
  Access({.context = 10, .address = kHeap, .physical = 4096, .source = kRam}, 300);
  Access({.context = 10, .address = kHeap, .physical = Bit(36), .source = kOtherChip}, 100);
  Access({.context = 10, .address = kHeap, .physical = Bit(36), .source = kL1}, 500);
  Load(20, kHeap, 100, kOtherChip);
  const v1::NumaReport report = AnalyzeNuma({}, File()).value();
  std::vector<std::string> cells;
  for (const v1::NumaReport::Cell& cell : report.rows())
    cells.push_back(absl::StrCat(cell.cpu_node(), ">", cell.data_node(), " ", cell.share()));
  EXPECT_THAT(cells, ElementsAre("0>0 60", "0>1 20", "0>remote 20"));
  EXPECT_EQ(report.not_local(), 40);
  EXPECT_EQ(report.mappings(0).name() + report.mappings(0).data_node(), "[heap]1");

  v1::AnalysisRequest request;
  *request.mutable_query() = Ask("", "pid=20");
  EXPECT_THAT(AnalyzeNuma(request, File()).value().notes(), Contains(HasSubstr("Without physical addresses")));
}

TEST(TopologyTest, NamesNodesWithoutCpus) {
  Topology topology;
  topology.AddCpu(0, 0);
  for (const uint32_t node : {0, 2}) topology.AddMemoryBlock(node, node);
  EXPECT_THAT(topology.NodesWithoutCpus(), ElementsAre("2"));
}

class DiffTest : public ::testing::Test {
 protected:
  static v1::DiffReport Compare(Simulation before, Simulation after) {
    const std::array<TempDir, 2> directories;
    before.WriteTo(directories[0].path());
    after.WriteTo(directories[1].path());
    return AnalyzeDiff({}, *NewEngine({directories[0] / "simulated.data"}),
                       *NewEngine({directories[1] / "simulated.data"}))
        .value();
  }
};

TEST_F(DiffTest, FindsATenPercentRegressionAndItsCause) {
  for (uint64_t seed = 1; seed <= 2; ++seed) {
    const Simulation before{.cpus = 16, .seed = seed, .is_steady = true};
    Simulation after = before;
    after.seed += 100;
    after.seek_misses = 2.2;
    v1::DiffReport report = Compare(before, after);
    EXPECT_NEAR(100 * report.total().change() / report.total().before(), 10, 4);
    EXPECT_THAT(report.verdict(), AllOf(HasSubstr("more loads reach slow levels"), HasSubstr("PostingList::Seek")));
    EXPECT_NEAR(report.total().from_mix() + report.total().from_speed(),
                report.total().after() - report.total().before(), 1e-6);

    after.seek_misses = 1;
    after.memory_latency = 1.5;
    report = Compare(before, after);
    EXPECT_NEAR(100 * report.total().change() / report.total().before(), 10, 4);
    EXPECT_THAT(report.verdict(), HasSubstr("the levels got slower"));
  }
}

TEST_F(DiffTest, SeldomFlagsRecordingsThatDifferByNoise) {
  int flagged = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const auto with = [](uint64_t each) {
      return Simulation{.cpus = 2, .seconds = 2, .seed = each, .is_steady = true};
    };
    flagged += Compare(with(2 * seed), with(2 * seed + 1)).total().significant() ? 1 : 0;
  }
  RecordProperty("flagged", flagged);
  EXPECT_LE(flagged, 9);  // Five, and two standard errors.
}

TEST_F(DiffTest, ItsIntervalsHoldNineteenTimesInTwentyWithFewOrManySlices) {
  std::mt19937_64 random(1);
  const auto side = [&](size_t slices) {
    SlicedSums sums;
    for (size_t slice = 0; slice < slices; ++slice) {
      const double load = std::uniform_real_distribution(500.0, 1500.0)(random);
      const double slow = load * std::lognormal_distribution(-3.0, 0.3)(random);
      sums[slice] = {{load - slow, slow}, {8 * (load - slow), 300 * slow}};
    }
    return sums;
  };
  for (const size_t slices : {3, 5, 20}) {
    int flagged = 0;
    for (int pair = 0; pair < 2000; ++pair) {
      const SlicedSums before = side(slices);
      const SlicedSums after = side(slices);
      flagged += SplitChange(before, before, after, after).change.IsSignificant() ? 1 : 0;
    }
    EXPECT_THAT(flagged, AllOf(::testing::Gt(30), ::testing::Lt(120))) << slices;
  }
}

TEST_F(AnalysesTest, DiffRefusesLatenciesOfDifferentKinds) {
  Load(10, kHeap, 200);
  Recording intel;
  intel.Add(intel.AddPebsEvent().Write({.time_ns = 1, .weight = 5, .data_src = kL1Hit}));
  const absl::Status status =
      AnalyzeDiff({}, File(), *NewEngine({directory_.Write("intel.data", intel.Build())})).status();
  EXPECT_THAT(std::string(status.message()), HasSubstr("sources differ"));
}

}  // namespace
}  // namespace memd::fixtures
