#include "daemon/sources/live/moved_memory.h"

#include <gmock/gmock.h>

namespace memd {
namespace {

using ::testing::ElementsAre, ::testing::FieldsAre, ::testing::IsEmpty;

constexpr uint32_t kPid = 7;
constexpr uint64_t kMiB = 1 << 20;

perf::Mmap Anonymous(uint64_t start_mib, uint64_t mib) {
  return {.task = {kPid, kPid}, .start = start_mib * kMiB, .size = mib * kMiB, .path = "", .writable = true};
}

perf::Mmap File(uint64_t start_mib, uint64_t mib, const char* path = "/data/input", bool executable = false) {
  perf::Mmap mmap = Anonymous(start_mib, mib);
  mmap.path = path;
  mmap.file.inode = 42;
  mmap.executable = executable;
  return mmap;
}

class MovedMemoryTest : public ::testing::Test {
 protected:
  struct Added {
    uint64_t time_ns;
    uint64_t start_mib;
    uint64_t mib;
  };

  // A round that ends at `end_ns`, after which /proc shows `in_proc`. Returns the records that were added.
  std::vector<Added> Correct(uint64_t end_ns, const std::vector<perf::SideBand>& records,
                             const std::vector<perf::Mmap>& in_proc, uint32_t sampled_pid = kPid) {
    const ResolvedSample sample{.pid = sampled_pid, .tid = sampled_pid};
    Round round;
    round.side_band = records;
    round.ledger_ns = end_ns;
    round.chunks.push_back(
        {.format = ResolvedSamples{}, .memory = reinterpret_cast<const uint8_t*>(&sample), .size = sizeof(sample)});
    moved_.Correct(round, [&](std::span<const uint32_t> pids) {
      EXPECT_THAT(std::vector(pids.begin(), pids.end()), ElementsAre(kPid));
      ++reads_;
      return std::vector{perf::Maps{{kPid, kPid}, in_proc}};
    });
    EXPECT_TRUE(std::ranges::is_sorted(round.side_band, {}, &perf::SideBand::time_ns));
    std::vector<Added> added;
    for (const perf::SideBand& record : round.side_band) {
      const auto* mmap = std::get_if<perf::Mmap>(&record.what);
      if (mmap != nullptr && mmap->path == "//anon")
        added.push_back({record.time_ns, mmap->start / kMiB, mmap->size / kMiB});
    }
    return added;
  }

  MovedMemory moved_;
  int reads_ = 0;
};

TEST_F(MovedMemoryTest, MemoryInAFilesPlaceIsThereFromWhenItsBufferWasMapped) {
  EXPECT_THAT(Correct(100, {{10, File(8, 4)}, {20, Anonymous(30, 1)}, {30, Anonymous(20, 1)}, {40, Anonymous(40, 1)}},
                      {Anonymous(10, 4), Anonymous(30, 1), Anonymous(40, 1)}),
              ElementsAre(FieldsAre(31, 10, 2)));
  EXPECT_THAT(Correct(200, {}, {Anonymous(10, 4)}), IsEmpty());
  EXPECT_EQ(reads_, 1);
}

TEST_F(MovedMemoryTest, AFileThatStaysIsCheckedInEachRoundThatHasItsProcess) {
  EXPECT_THAT(Correct(100, {{10, File(8, 4)}}, {File(8, 4)}), IsEmpty());
  EXPECT_THAT(Correct(200, {}, {File(8, 4)}, /*sampled_pid=*/kPid + 1), IsEmpty());
  EXPECT_EQ(reads_, 1);
  EXPECT_THAT(Correct(300, {}, {Anonymous(8, 4)}), ElementsAre(FieldsAre(101, 8, 4)));
}

TEST_F(MovedMemoryTest, AFileThatIsOnlyUnmappedKeepsItsSamples) {
  EXPECT_THAT(Correct(100, {{10, File(8, 4)}}, {Anonymous(20, 1)}), IsEmpty());
}

TEST_F(MovedMemoryTest, ProcIsNotReadForWhatRecordsExplain) {
  Correct(100, {{10, File(8, 4)}, {20, Anonymous(9, 1)}}, {});
  Correct(200, {{110, File(8, 4)}, {120, perf::Exit{{kPid, kPid}}}}, {});
  Correct(300, {{210, File(8, 4, "/usr/lib/locale/locale-archive")}}, {});
  Correct(400, {{310, File(8, 1, "/opt/tool")}, {320, File(9, 1, "/opt/tool", true)}, {330, File(10, 1, "/opt/tool")}},
          {});
  EXPECT_EQ(reads_, 0);
}

TEST_F(MovedMemoryTest, AProcessThatWasReadFromProcIsFollowedToo) {
  EXPECT_THAT(Correct(100, {{0, perf::Maps{{kPid, kPid}, {File(8, 4)}, /*as_of_ns=*/50}}}, {Anonymous(8, 4)}),
              ElementsAre(FieldsAre(51, 8, 4)));
}

}  // namespace
}  // namespace memd
