// What the model makes of mmap records and of /proc, and the memory that it takes to do so.

#include "daemon/host/mapper.h"

#include <gmock/gmock.h>
#include <malloc.h>

#include "absl/strings/str_cat.h"
#include "daemon/host/model.h"
#include "daemon/memory_shares.h"

namespace memd {
namespace {

using perf::Comm, perf::Fork, perf::Mmap;
using ::testing::ElementsAre, ::testing::IsEmpty;

constexpr uint64_t kPage = 4096, kMiB = Bit(20), kSecond = 1'000'000'000;
constexpr uint64_t kProgram = 0x400000, kLibrary = 0x7f00'0000'0000, kStack = 0x7fff'0000'0000;

Mmap Anonymous(uint32_t pid, uint64_t start, uint64_t size) {
  return {.task = {pid, pid}, .start = start, .size = size, .path = "", .writable = true};
}

// `mode` is as in /proc/PID/maps.
Mmap File(uint32_t pid, uint64_t start, uint64_t size, uint64_t offset, const std::string& path, const char* mode) {
  return {{pid, pid},     start, size,
          offset,         path,  {.build_id = "", .inode = std::hash<std::string>()(path)},
          mode[2] == 'x', false, mode[3] == 's',
          mode[1] == 'w'};
}

class MapperTest : public ::testing::Test {
 protected:
  explicit MapperTest(size_t max_bytes = HostModel::kDefaultMappingBytes) : model_(max_bytes) {
    Apply(Comm{{1, 1}, "app", true});
    Apply(Mmap{{1, 1}, kStack, kMiB, 0, "[stack]"});
    Apply(File(1, kProgram, kPage, 0, "/bin/app", "r--p"));
    Apply(File(1, kProgram + kPage, 8 * kMiB - kPage, kPage, "/bin/app", "r-xp"));
    Apply(File(1, kLibrary, 8 * kMiB, 0, "/lib/big.so", "r-xp"));
    Apply(File(1, kLibrary + 8 * kMiB, kPage, 8 * kMiB, "/lib/big.so", "rw-p"));
  }

  template <typename What>
  void Apply(What what) {
    model_.Apply({now_ns_ += 1000, std::move(what)});
  }
  Mapping DataAt(uint64_t address, uint32_t pid = 1, uint64_t time_ns = 0) {
    if (time_ns == 0) time_ns = now_ns_;
    return model_.FindTask(pid, pid, time_ns).space->FindData(address, time_ns).mapping.Within({.begin = address});
  }
  std::string NameAt(uint64_t address, uint32_t pid = 1, uint64_t time_ns = 0) {
    const ObjectId object = DataAt(address, pid, time_ns).object;
    return object == kNoObject ? "unknown" : model_.object(object).name;
  }
  std::vector<uint32_t> DueAfter(uint64_t elapsed_ns, std::vector<uint32_t> sampled = {1}) {
    return model_.NoteSampled(sampled, now_ns_ += elapsed_ns);
  }

  HostModel model_;
  uint64_t now_ns_ = kSecond;
};

TEST_F(MapperTest, MemoryThatMremapMovedIsAnonymousUnlessItMayBeAFile) {
  EXPECT_EQ(NameAt(kLibrary - 64 * kMiB), "[anon]");
  EXPECT_EQ(NameAt(8), "unknown");
  EXPECT_EQ(NameAt(kProgram + 64 * kMiB), "unknown");
  EXPECT_EQ(NameAt(Bit(63) + kMiB), "unknown");
  Apply(File(1, kLibrary - kMiB, kMiB, 0, "/srv/data.mdb", "rw-s"));
  EXPECT_EQ(NameAt(kLibrary - 64 * kMiB), "unknown");
}

TEST_F(MapperTest, NothingIsPresumedWithoutAllRecordsOfData) {
  Apply(Comm{{2, 2}, "code_only", true});
  for (const uint64_t start : {kProgram, kLibrary}) Apply(File(2, start, kMiB, 0, "/bin/other", "r-xp"));
  EXPECT_EQ(NameAt(kLibrary - kMiB, 2), "unknown");
  Apply(perf::Loss{});
  EXPECT_EQ(NameAt(kLibrary - kMiB), "unknown");
}

TEST_F(MapperTest, AFileIsTakenForUnmappedOnceAPartOfItsPlaceIsUsedAgain) {
  Apply(File(1, kLibrary - 64 * kMiB, 64 * kMiB, 0, "/srv/input.csv", "r--p"));
  const uint64_t while_mapped = now_ns_;
  Apply(Anonymous(1, kLibrary - kMiB, kMiB));
  EXPECT_EQ(NameAt(kLibrary - 32 * kMiB), "[anon]");
  EXPECT_EQ(NameAt(kLibrary - 32 * kMiB, 1, while_mapped), "input.csv");
}

TEST_F(MapperTest, ProcCorrectsWhatIsStaleButNotWhatIsNewer) {
  Apply(File(1, kLibrary - 8 * kMiB, kMiB, 0, "/srv/gone.csv", "r--p"));
  Apply(File(1, kLibrary - 4 * kMiB, kMiB, 0, "/srv/moved.mdb", "rw-s"));
  const uint64_t read_ns = now_ns_;
  Apply(File(1, kLibrary - kMiB, kMiB, 0, "/srv/new.csv", "r--p"));
  Apply(perf::Maps{{1, 1},
                   {File(1, kProgram + kPage, kMiB, kPage, "/bin/app (deleted)", "r-xp"),
                    File(1, kLibrary - 16 * kMiB, 2 * kMiB, 0, "/srv/moved.mdb", "rw-s"),
                    Anonymous(1, kLibrary - 8 * kMiB, kMiB), Anonymous(1, kLibrary - kMiB, kMiB)},
                   read_ns});
  EXPECT_EQ(NameAt(kLibrary - 15 * kMiB), "moved.mdb");
  EXPECT_EQ(NameAt(kLibrary - 8 * kMiB), "[anon]");
  EXPECT_EQ(NameAt(kLibrary - 4 * kMiB), "unknown");
  EXPECT_EQ(NameAt(kLibrary - kMiB), "new.csv");

  Apply(Comm{{1, 1}, "next", true});
  Apply(perf::Maps{{1, 1}, {File(1, kProgram, kMiB, 0, "/bin/app", "r-xp")}, read_ns});
  EXPECT_EQ(NameAt(kProgram), "unknown");
}

TEST_F(MapperTest, ProcIsReadLessAndLessOftenUntilASampleFallsIntoAGap) {
  const auto check = [&] {
    Apply(perf::Maps{{1, 1}, {Anonymous(1, kProgram, kMiB), Anonymous(1, kLibrary, kMiB)}, now_ns_});
  };
  int checks = 0;
  for (int second = 0; second < 100; ++second) {
    if (DueAfter(kSecond).empty()) continue;
    ++checks;
    check();
  }
  EXPECT_EQ(checks, 7);
  DataAt(kLibrary - kMiB);
  EXPECT_THAT(DueAfter(kSecond), ElementsAre(1));
  Apply(perf::Exit{{1, 1}});
  EXPECT_THAT(DueAfter(100 * kSecond), IsEmpty());
}

TEST_F(MapperTest, SkippedRecordsLeaveNoWrongKindOfMemory) {
  Apply(Anonymous(1, kLibrary - 2 * kMiB, kMiB));
  Apply(perf::SkippedMmaps{{1, 1}, kLibrary - 8 * kMiB, kLibrary + kMiB, /*has_files=*/false});
  EXPECT_EQ(NameAt(kLibrary - 4 * kMiB), "[anon]");
  Apply(perf::SkippedMmaps{{1, 1}, kLibrary - 8 * kMiB, kLibrary + kMiB, /*has_files=*/true});
  EXPECT_EQ(NameAt(kLibrary - 4 * kMiB), "unknown");
  EXPECT_EQ(NameAt(kLibrary - 2 * kMiB), "unknown");
  EXPECT_EQ(NameAt(kLibrary), "big.so");
}

TEST_F(MapperTest, CodeThatIsCopiedInPlaceKeepsItsFileButAnUnloadedLibraryDoesNot) {
  for (const uint64_t start : {kProgram + 2 * kMiB, kLibrary + 2 * kMiB}) {
    Apply(Anonymous(1, start, 2 * kMiB));
    Apply(File(1, start, 2 * kMiB, 0, "//anon", "r-xp"));
    EXPECT_EQ(DataAt(start).offset, 2 * kMiB);
  }
  EXPECT_EQ(NameAt(kProgram + 2 * kMiB), "app");
  EXPECT_EQ(NameAt(kLibrary + 2 * kMiB), "big.so");
  Apply(Anonymous(1, kLibrary + 8 * kMiB, kPage));
  Apply(File(1, kLibrary + 4 * kMiB, 2 * kMiB, 0, "//anon", "r-xp"));
  EXPECT_EQ(NameAt(kLibrary + 4 * kMiB), "[anon]");
}

TEST_F(MapperTest, ABssBeforeAFurtherSegmentCountsFromTheFirstPage) {
  constexpr uint64_t kData = kProgram + 8 * kMiB;
  Apply(File(1, kData, kPage, 8 * kMiB, "/bin/app", "rw-p"));
  Apply(Anonymous(1, kData + kPage, kMiB));
  EXPECT_EQ(DataAt(kData + kPage).offset, 8 * kMiB + kPage);
  Apply(File(1, kData + 2 * kMiB, kMiB, 8 * kMiB, "/bin/app", "rw-p"));
  EXPECT_EQ(DataAt(kData).offset, kOffsetInMemory + 8 * kMiB);
  EXPECT_EQ(DataAt(kData + kPage).offset, kOffsetInMemory + 8 * kMiB + kPage);
  EXPECT_EQ(DataAt(kData + 2 * kMiB).offset, 8 * kMiB);
}

TEST_F(MapperTest, AForkedChildsJitCodeIsItsOwn) {
  Apply(File(1, kLibrary - kMiB, kMiB, 0, "//anon", "rwxp"));
  Apply(Fork{{2, 2}, {1, 1}});
  Apply(Fork{{3, 3}, {2, 2}});
  for (const uint32_t pid : {1, 2, 3}) {
    const JitCode code = model_.object(DataAt(kLibrary - kMiB, pid).object).jit.value();
    EXPECT_EQ(std::pair(code.pid, code.ancestor), std::pair(pid, pid == 1 ? 0U : 1U));
  }
}

TEST_F(MapperTest, AProcessWhoseFirstThreadHasExitedCanStillBeMoved) {
  Apply(Fork{{1, 2}, {1, 1}});
  Apply(perf::Exit{{1, 1}});
  model_.Forget(now_ns_ + 1);
  Apply(perf::Cgroup{{1, 1}, "/moved"});
  EXPECT_EQ(model_.object(model_.FindTask(1, 2, now_ns_).cgroup).name, "/moved");
  Apply(perf::Exit{{1, 2}});
  model_.Forget(now_ns_ + 1);
  EXPECT_EQ(model_.task_count(), 0);
}

// With the default budget's share. The processes are simulated: they are records, and no kernel has them.
class MappingBudgetTest : public MapperTest {
 protected:
  static constexpr uint32_t kFirstWorker = 100;

  MappingBudgetTest() : MapperTest(Limit()) {}

  static size_t Limit() { return MemoryShares(128 * kMiB).mappings; }
  static size_t Allocated() { return mallinfo2().uordblks + mallinfo2().hblkhd; }
  void MapMany(uint32_t pid, uint64_t count, uint64_t below = kLibrary) {
    for (uint64_t i = 1; i <= count; ++i) Apply(File(pid, below - 2 * i * kPage, kPage, 0, "/srv/table", "r--p"));
  }
  void ExpectWithinLimit() {
    EXPECT_LE(model_.CountBytes(), Limit());
    EXPECT_LE(Allocated(), allocated_before_ + Limit());
  }

  const size_t allocated_before_ = Allocated();
};

TEST_F(MappingBudgetTest, FiftyThousandPreforkWorkersAllKeepTheirMappings) {
  constexpr uint32_t kWorkers = 50'000;
  MapMany(1, 700);
  for (uint32_t pid = kFirstWorker; pid < kFirstWorker + kWorkers; ++pid) {
    Apply(Fork{{pid, pid}, {1, 1}});
    Apply(Anonymous(pid, kLibrary - 64 * kMiB, kMiB));
  }
  ExpectWithinLimit();
  for (const uint32_t pid : {kFirstWorker, kFirstWorker + kWorkers - 1}) {
    EXPECT_EQ(NameAt(kLibrary - 2 * kPage, pid), "table");
    EXPECT_EQ(DataAt(kLibrary - 64 * kMiB, pid).addresses.end, kLibrary - 63 * kMiB);
  }
}

TEST_F(MappingBudgetTest, WorkersThatAreReadFromProcShareWhatTheyHaveInCommon) {
  constexpr uint32_t kWorkers = 100;
  for (uint32_t pid = kFirstWorker; pid < kFirstWorker + kWorkers; ++pid) {
    perf::Maps maps{
        {pid, pid}, {File(pid, kMiB * pid, kPage, 0, absl::StrCat("/srv/own", pid), "r--p")}, now_ns_, "worker"};
    for (uint64_t i = 0; i < 700; ++i)
      maps.mappings.push_back(File(pid, kLibrary + 2 * i * kPage, kPage, 0, "/srv/table", "r--p"));
    Apply(std::move(maps));
  }
  EXPECT_LT(model_.CountBytes(), 3 * 700 * AddressSpace::kMappingBytes + size_t{kWorkers} * 2048);
  EXPECT_EQ(NameAt(kLibrary, 150), "table");
  EXPECT_EQ(NameAt(kMiB * 150, 150), "own150");
  EXPECT_EQ(model_.FindTask(150, 150, now_ns_).space->Current(kMiB * kFirstWorker).object, kNoObject);
}

TEST_F(MappingBudgetTest, QuietProcessesGiveWayToSampledOnesAndAreReadAgainWhenSampled) {
  for (uint32_t pid = kFirstWorker; pid < kFirstWorker + 800; ++pid) {
    Apply(Comm{{pid, pid}, "unrelated", true});
    DueAfter(1000);
    MapMany(pid, 500);
  }
  ExpectWithinLimit();
  EXPECT_EQ(NameAt(kLibrary), "big.so");
  EXPECT_EQ(NameAt(kLibrary - 2 * kPage, kFirstWorker), "unknown");
  EXPECT_THAT(DueAfter(0, {kFirstWorker}), ElementsAre(kFirstWorker));
}

TEST(HugeProcessTest, ItsForksCostItsOwnSmallMappingsAndNobodyElses) {
  constexpr uint32_t kChildren = 300, kMappings = 20'000;
  constexpr size_t kLimit = 2 << 20;
  HostModel model(kLimit);
  uint64_t time_ns = 0;
  const auto map = [&](uint32_t pid, uint64_t start, uint64_t size) {
    model.Apply({++time_ns, Anonymous(pid, start, size)});
  };
  const auto has = [&](uint32_t pid, uint64_t address) {
    return model.FindTask(pid, pid, time_ns).space->Find(address, time_ns).mapping.object != kNoObject;
  };
  for (uint64_t i = 1; i <= 500; ++i) map(1, i << 16, 4096);
  map(2, Bit(40), Bit(30));
  for (uint64_t i = 1; i <= kMappings; ++i) map(2, i << 16, 4096);
  for (uint32_t child = 3; child < 3 + kChildren; ++child) {
    model.Apply({++time_ns, Fork{{child, child}, {2, 2}}});
    map(child, 4096, 4096);
  }
  EXPECT_LT(model.CountBytes(), kLimit);
  EXPECT_TRUE(has(1, 1 << 16));
  EXPECT_TRUE(has(2, Bit(40)));
  EXPECT_TRUE(has(2 + kChildren, 4096));
}

}  // namespace
}  // namespace memd
