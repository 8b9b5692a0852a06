#include "daemon/sources/side_band_backlog.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "daemon/sources/pmu/plan.h"
#include "test/fixtures/perf_records.h"

namespace memd {
namespace {

using perf::Comm, perf::Exit, perf::Fork, perf::Mmap;
using ::testing::Contains, ::testing::ElementsAre, ::testing::IsEmpty;

constexpr double kCores = 0.005;  // A quarter of the default budget.
constexpr uint64_t kSecondNs = 1'000'000'000;

struct Describe {
  std::string operator()(const Fork& fork) const { return absl::StrCat("fork ", fork.child.tid); }
  std::string operator()(const Exit& exit) const { return absl::StrCat("exit ", exit.task.tid); }
  std::string operator()(const Comm& comm) const { return absl::StrCat("comm ", comm.task.tid); }
  std::string operator()(const Mmap& mmap) const {
    return absl::StrCat(mmap.executable ? "code " : "data ", mmap.task.tid);
  }
  std::string operator()(const perf::SkippedMmaps& skipped) const {
    return absl::StrCat("skipped ", skipped.task.pid, " ", absl::Hex(skipped.start), "-", absl::Hex(skipped.end),
                        skipped.has_files ? " with files" : "");
  }
  std::string operator()(const auto& /*other*/) const { return "other"; }
};

class BacklogTest : public ::testing::Test {
 protected:
  BacklogTest() { events_.Add(attr_, {}); }

  void Add(const decltype(perf::SideBand::what)& what) {
    const std::string encoded = fixtures::RecordWriter(attr_).Write(now_ns_ += 100, 0, what);
    Bytes bytes = BytesOf(encoded);
    ASSERT_TRUE(backlog_.Add(perf::TakeRecord(bytes, std::endian::native).value(), events_));
  }
  void MapData(uint32_t pid, uint32_t tid, uint64_t start = 0x10000) {
    Add(Mmap{{pid, tid}, start, 0x1000, 0, "//anon"});
  }
  void RunProgram(uint32_t pid, uint32_t parent = 1, int data_mappings = 1) {
    Add(Fork{{pid, pid}, {parent, parent}});
    Add(Comm{{pid, pid}, "brief", true});
    Add(Mmap{{pid, pid}, 0x1000, 0x1000, 0, "/bin/brief", {.build_id = "", .inode = 5}, /*executable=*/true});
    for (int i = 0; i < data_mappings; ++i) MapData(pid, pid);
  }
  // Ends a second.
  std::vector<std::string> Release(const std::optional<absl::flat_hash_set<uint32_t>>& sampled) {
    now_ns_ = (now_ns_ / kSecondNs + 1) * kSecondNs;
    std::vector<std::string> taken;
    backlog_.Release(now_ns_, sampled ? std::optional(SampledTasks{*sampled, now_ns_}) : std::nullopt, Now(),
                     [&](const perf::SideBand& record) { taken.push_back(std::visit(Describe(), record.what)); });
    return taken;
  }
  absl::Duration Now() const { return absl::Nanoseconds(now_ns_); }

  const perf::Attr attr_ = SideBandEvent().attr;
  perf::EventSet events_;
  SideBandBacklog backlog_{kCores};
  uint64_t now_ns_ = 0;
};

using Ids = absl::flat_hash_set<uint32_t>;

TEST_F(BacklogTest, AProcessThatEndedWithoutASampleLeavesNothingUnlessAChildNeedsIt) {
  for (const uint32_t pid : {10, 20}) RunProgram(pid);
  Add(Fork{{21, 21}, {20, 20}});
  for (const uint32_t pid : {10, 20, 21}) Add(Exit{{pid, pid}});
  EXPECT_THAT(Release(Ids{21}),
              ElementsAre("fork 20", "comm 20", "code 20", "data 20", "fork 21", "exit 20", "exit 21"));
}

TEST_F(BacklogTest, AllIsKeptOfAProcessThatMayYetBeSampled) {
  RunProgram(10);
  Add(Fork{{10, 11}, {10, 10}});
  Add(Exit{{10, 10}});
  EXPECT_EQ(Release(Ids{}).size(), 6);
  Add(Exit{{10, 11}});
  EXPECT_THAT(Release(Ids{}), ElementsAre("exit 11"));
  RunProgram(20);
  Add(Exit{{20, 20}});
  EXPECT_EQ(Release(std::nullopt).size(), 5);
  now_ns_ += kSecondNs - 1000;  // The kernel is still tearing it down when the second ends.
  RunProgram(30);
  Add(Exit{{30, 30}});
  EXPECT_EQ(Release(Ids{}).size(), 5);
}

TEST_F(BacklogTest, AThreadWithoutASampleLeavesOnlyWhatItMapped) {
  Add(Fork{{1, 2}, {1, 1}});
  Add(Comm{{1, 2}, "worker"});
  MapData(1, 2);
  Add(Exit{{1, 2}});
  EXPECT_THAT(Release(Ids{1}), ElementsAre("data 1"));
}

TEST_F(BacklogTest, LaterRecordsWaitForTheNextRelease) {
  MapData(1, 1);
  const uint64_t between_ns = now_ns_;
  MapData(2, 2);
  backlog_.Release(between_ns, std::nullopt, Now(), [](const perf::SideBand&) {});
  EXPECT_THAT(Release(std::nullopt), ElementsAre("data 2"));
  EXPECT_THAT(Release(std::nullopt), IsEmpty());
}

TEST_F(BacklogTest, AStormOfMappingsCostsOnlyItsOwnProcess) {
  std::vector<std::string> taken;
  for (int second = 0; second < 6; ++second) {
    for (int i = 0; i < 40'000; ++i) MapData(1, 1, 0x10000 + 0x1000 * (i % 2));
    MapData(2, 2);
    taken = Release(Ids{1});
    EXPECT_THAT(taken, Contains("data 2"));
  }
  EXPECT_LT(taken.size(), 5000);
  EXPECT_THAT(taken, Contains("skipped 1 10000-12000"));
  EXPECT_TRUE(backlog_.IsSkipping(Now()));
  EXPECT_FALSE(backlog_.IsSkipping(Now() + absl::Minutes(1)));
}

TEST_F(BacklogTest, InAStormOfProcessesTheirCodeIsAlwaysKeptAndTheirDataAgainOnceItEnds) {
  const auto run_second = [&](uint32_t processes) {
    for (uint32_t pid = 10; pid < 10 + processes; ++pid) {
      RunProgram(pid, 1, /*data_mappings=*/30);
      Add(Exit{{pid, pid}});
    }
    const std::vector<std::string> taken = Release(std::nullopt);
    EXPECT_EQ(std::ranges::count_if(taken, [](const std::string& each) { return each.starts_with("code"); }),
              processes);
    return std::ranges::count(taken, "data 10");
  };
  EXPECT_EQ(run_second(1500), 30);
  run_second(1500);
  EXPECT_EQ(run_second(1500), 0);
  now_ns_ += 5 * kSecondNs;
  EXPECT_EQ(run_second(10), 30);
}

}  // namespace
}  // namespace memd
