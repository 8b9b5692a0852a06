#include "daemon/host/model.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "daemon/discovery/kallsyms.h"
#include "daemon/discovery/proc.h"
#include "test/fixtures/files.h"

namespace memd {
namespace {

using perf::Comm, perf::Exit, perf::Fork, perf::Mmap;

class ModelTest : public ::testing::Test {
 protected:
  ModelTest() {
    At(1, Comm{{10, 10}, "shell", true});
    At(2, Mmap{{10, 10}, 0x1000, 0x1000, 0, "/bin/sh"});
  }

  template <typename What>
  void At(uint64_t time_ns, What what) {
    model_.Apply({time_ns, what});
  }
  std::string NameOf(ObjectId id) { return id == kNoObject ? "?" : model_.SnapshotCatalog()->at(id)->name; }
  // "pid workload comm mapping", from the thread's id alone.
  std::string Who(uint32_t tid, uint64_t time_ns) {
    const HostModel::TaskView task = model_.FindTask(kUnknown, tid, time_ns);
    EXPECT_TRUE(task.valid.Contains(time_ns));
    if (task.space == nullptr) return "nobody";
    return absl::StrCat(task.pid, " ", NameOf(task.workload), " ", NameOf(task.comm), " ",
                        NameOf(task.space->Find(0x1800, time_ns).mapping.object));
  }

  HostModel model_;
};

TEST_F(ModelTest, ACgroupNamesTheWorkloadThroughForkAndExecUntilAMove) {
  At(5, perf::Cgroup{{10, 10}, "/a.service", "a.service"});
  At(10, Fork{{20, 20}, {10, 10}});
  At(20, Comm{{20, 20}, "ls", true});
  At(30, perf::Cgroup{{20, 20}, "/plain"});
  At(30, perf::Cgroup{{99, 99}, "/gone"});
  model_.Sweep();
  EXPECT_EQ(Who(10, 3), "10 a.service shell sh");
  EXPECT_EQ(Who(20, 25), "20 a.service ls ?");
  EXPECT_EQ(Who(20, 35), "20 ls ls ?");
  EXPECT_EQ(NameOf(model_.FindTask(20, 20, 35).cgroup), "/plain");
  EXPECT_EQ(Who(99, 35), "nobody");
}

TEST_F(ModelTest, MemoryMappedRightAfterABinaryMayBeItsBss) {
  constexpr uint64_t kLater = 5'000'000'000;
  const auto offset_at = [&](uint64_t address) {
    const Mapping mapping = model_.FindTask(10, 10, kUnknown - 1).space->Find(address, kUnknown - 1).mapping;
    EXPECT_EQ(NameOf(mapping.object), "[anon]");
    return model_.IsBinary(mapping.object) ? mapping.offset : kUnknown;
  };
  for (const uint64_t start : {0x10000, 0x20000}) At(3, Mmap{{10, 10}, start, 0x1000, 0x4000, "/lib/a.so", {"id"}});
  At(4, Mmap{{10, 10}, 0x11000, 0x2000, 0x11000, "//anon"});
  At(kLater, Mmap{{10, 10}, 0x21000, 0x2000, 0x21000, "//anon"});
  EXPECT_EQ(offset_at(0x11000), 0x5000);
  EXPECT_EQ(offset_at(0x21000), kUnknown);
  At(kLater, Mmap{{10, 10}, 0x11000, 0x8000, 0x11000, "//anon"});
  EXPECT_EQ(offset_at(0x11000), 0x5000);
}

TEST_F(ModelTest, TheFirstSmallMappingAboveAProgramIsItsHeap) {
  const auto map = [&](uint64_t start, uint64_t size) {
    At(3, Mmap{{10, 10}, start, size, start, "//anon"});
    return NameOf(model_.FindTask(10, 10, 3).space->Find(start, 3).mapping.object);
  };
  EXPECT_EQ(map(0x2000, 0x1000), "[anon]");
  EXPECT_EQ(map(0x7f0000000000, 0x21000), "[anon]");
  EXPECT_EQ(map(0x10000000, 0x1000000), "[anon]");
  EXPECT_EQ(map(0x800000, 0x21000), "[heap]");
  EXPECT_EQ(map(0x900000, 0x21000), "[anon]");
}

TEST(ObjectTest, TellsKindsOfMemory) {
  const std::pair<const char*, const char*> cases[] = {{"//anon", "[anon] anon"},
                                                       {"[anon:arena 1]", "[anon:arena 1] anon"},
                                                       {"[heap]", "[heap] heap"},
                                                       {"[stack]", "[stack] stack"},
                                                       {"/dev/zero (deleted)", "[shm] shm"},
                                                       {"/SYSV0052e2c1 (deleted)", "SYSV0052e2c1 shm"},
                                                       {"/memfd:pool (deleted)", "memfd:pool shm"},
                                                       {"/dev/shm/queue", "queue shm"},
                                                       {"/data/index.dat (deleted)", "index.dat file"}};
  for (const auto& [path, expected] : cases) {
    const Object object = Object::Of(Mmap{.task = {}, .path = path});
    EXPECT_EQ(absl::StrCat(object.name, " ", object.memory_kind), expected);
  }
}

TEST_F(ModelTest, TheKernelsListGivesItsModulesAndPrograms) {
  const fixtures::TempDir directory;
  const std::string path = directory.Write(
      "kallsyms",
      "ffffffff81000000 T _stext\nffffffff81000100 t a\nffffffff82000000 T _etext\nffffffffc0009000 t late\t[ext4]\n"
      "ffffffffc0001000 t early\t[ext4]\nffffffffc000a000 t b\t[xfs]\nffffffffc0200000 t bpf_prog_1_old\t[bpf]\n");
  for (const perf::SideBand& record : DescribeKernel(Open(path, O_RDONLY).value(), 1)) model_.Apply(record);
  At(5, perf::KernelSymbol{0xffffffffc0200100, 0x40, "bpf_prog_2_new", true});
  const auto at = [&](uint64_t address) {
    const ObjectId id = model_.kernel_space().Find(address, 9).mapping.object;
    return id == kNoObject ? "?" : NameOf(id) + model_.SnapshotCatalog()->at(id)->symbol;
  };
  EXPECT_EQ(at(0xffffffff81800000), "[kernel]");
  EXPECT_EQ(at(0xffffffff90000000), "?");
  EXPECT_EQ(at(0xffffffffc0009fff), "ext4.ko");
  EXPECT_EQ(at(0xffffffffc000a000), "xfs.ko");
  EXPECT_EQ(at(0xffffffffc0200010), "[bpf]bpf_prog_1_old");
  EXPECT_EQ(at(0xffffffffc0200110), "[bpf]bpf_prog_2_new");
}

TEST_F(ModelTest, AChildInheritsUntilItExecs) {
  At(10, Fork{{20, 20}, {10, 10}});
  At(15, Mmap{{10, 10}, 0x1000, 0x1000, 0, "/lib/later.so"});
  At(20, Comm{{20, 20}, "ls", true});
  At(30, Mmap{{20, 20}, 0x1000, 0x1000, 0, "/bin/ls"});
  EXPECT_EQ(Who(20, 5), "nobody");
  EXPECT_EQ(Who(20, 17), "20 shell shell sh");
  EXPECT_EQ(Who(20, 25), "20 ls ls ?");
  EXPECT_EQ(Who(20, 35), "20 ls ls ls");
  EXPECT_EQ(Who(10, 35), "10 shell shell later.so");
}

TEST_F(ModelTest, ThreadsShareMappingsAndOutliveTheirLeader) {
  At(10, Fork{{10, 11}, {10, 10}});
  At(20, Comm{{10, 11}, "worker"});
  At(30, Exit{{10, 10}});
  model_.Forget(35);
  At(40, Mmap{{10, 11}, 0x1000, 0x1000, 0, "/lib/new.so"});
  EXPECT_EQ(Who(11, 36), "10 shell worker sh");
  EXPECT_EQ(Who(11, 45), "10 shell worker new.so");
}

TEST_F(ModelTest, AReusedPidIsAnotherProcess) {
  At(10, Exit{{10, 10}});
  At(20, Fork{{10, 10}, {1, 1}});
  At(21, Comm{{10, 10}, "new", true});
  EXPECT_EQ(Who(10, 11), "10 shell shell sh");
  model_.Forget(100);
  EXPECT_EQ(Who(10, 100), "10 new new ?");
}

TEST_F(ModelTest, ForgetsTheDeadAndTheirNames) {
  for (uint32_t pid = 100; pid < 20'000; ++pid) {
    At(10 * pid, Fork{{pid, pid}, {10, 10}});
    At(10 * pid + 1, Comm{{pid, pid}, absl::StrCat("job", pid), true});
    At(10 * pid + 2, Exit{{pid, pid}});
    model_.Forget(10 * pid - 100);
    if (model_.WantsSweep()) model_.Sweep();
  }
  EXPECT_LT(model_.task_count(), 20);
  EXPECT_LT(model_.SnapshotCatalog()->size(), 5000);
  EXPECT_EQ(Who(10, 200'000), "10 shell shell sh");
  EXPECT_EQ(Who(19'999, 200'000), "19999 job19999 job19999 ?");
}

TEST_F(ModelTest, ASnapshotOutlivesASweep) {
  const ObjectId shell = model_.FindTask(10, 10, 5).comm;
  const Catalog::Snapshot snapshot = model_.SnapshotCatalog();
  model_.KeepOnly({}, 10);
  model_.Forget(20);
  model_.Sweep();
  EXPECT_EQ(Who(10, 30), "nobody");
  EXPECT_EQ(model_.SnapshotCatalog()->at(shell), nullptr);
  EXPECT_EQ(snapshot->at(shell)->name, "shell");
}

TEST(AddressSpaceTest, AgreesWithAListOfEverythingEverMapped) {
  std::mt19937_64 random(1);
  AddressSpace space;
  std::vector<Mapping> all;
  for (uint32_t i = 0; i < 300; ++i) {
    const uint64_t start = random() % 200;
    space.Map(all.emplace_back(Mapping{{start, start + 1 + random() % 30}, i, false, 1000 * i, 1 + i / 2}));
  }
  space.Forget(40);
  for (uint64_t time_ns = 40; time_ns < 160; ++time_ns) {
    for (uint64_t address = 0; address < 240; ++address) {
      const auto expected = std::find_if(all.rbegin(), all.rend(), [&](const Mapping& each) {
        return each.since_ns <= time_ns && each.addresses.Contains(address);
      });
      const auto [mapping, valid] = space.Find(address, time_ns);
      ASSERT_TRUE(valid.Contains(time_ns) && mapping.addresses.Contains(address));
      ASSERT_EQ(mapping.object, expected == all.rend() ? kNoObject : expected->object) << address << " at " << time_ns;
      if (expected == all.rend()) continue;
      ASSERT_EQ(mapping.offset - mapping.addresses.begin, expected->offset - expected->addresses.begin);
    }
  }
}

TEST(AddressSpaceTest, ForkedSpacesAgreeWithCopies) {
  constexpr uint64_t kAddresses = 300;
  std::mt19937_64 random(1);
  std::vector<AddressSpace> spaces(1);
  std::vector<std::vector<ObjectId>> copies = {std::vector<ObjectId>(kAddresses, kNoObject)};
  for (uint32_t step = 1; step < 2000; ++step) {
    const size_t chosen = random() % 2 == 0 ? 0 : random() % spaces.size();
    if (size_t copied = 0; random() % 10 == 0) {
      spaces.push_back(spaces[chosen].Inherit(copied));
      copies.push_back(std::vector(copies[chosen]));
      continue;
    }
    const uint64_t start = random() % (kAddresses - 10);
    const uint64_t size = 1 + random() % 10;
    const ObjectId object = step % 5 == 0 ? kNoObject : step;
    spaces[chosen].Map({{start, start + size}, object, false, 0, step % 2 == 0 ? step : 0});
    std::fill_n(&copies[chosen][start], size, object);
  }
  for (size_t i = 0; i < spaces.size(); ++i) {
    std::vector<ObjectId> found;
    spaces[i].ForEachIn({0, kAddresses}, [&](const Mapping& part) { found.resize(part.addresses.end, part.object); });
    ASSERT_EQ(found, copies[i]) << i;
  }
}

TEST(AddressSpaceTest, EndlessMappingsPushOutOldDataButNotCode) {
  AddressSpace space;
  space.Map({{0, 10}, 1, /*executable=*/true});
  for (uint64_t i = 1; i <= AddressSpace::kMaxMappings; ++i) space.Map({{20 * i, 20 * i + 10}, 2, false, 0, i});
  EXPECT_EQ(space.Find(5, kUnknown - 1).mapping.object, 1);
  EXPECT_EQ(space.Find(25, kUnknown - 1).mapping.object, kNoObject);
  EXPECT_EQ(space.Find(20 * AddressSpace::kMaxMappings, kUnknown - 1).mapping.object, 2);
}

TEST(ProcTest, ParsesMaps) {
  const std::vector<Mmap> maps = ParseMaps(
      "7f0000-7f3000 r-xp 00002000 fe:01 1234                       /opt/my app (deleted)\n"
      "not a mapping\n"
      "800000-801000 rw-p 00000000 00:00 0 \n",
      7);
  ASSERT_EQ(maps.size(), 2);
  EXPECT_EQ(std::tuple(maps[0].start, maps[0].size, maps[0].file_offset, maps[0].executable),
            std::tuple(0x7F0000, 0x3000, 0x2000, true));
  EXPECT_EQ(maps[0].file, (perf::FileId{"", 0xFE, 1, 1234}));
  EXPECT_EQ(maps[0].path, "/opt/my app (deleted)");
  EXPECT_EQ(maps[1].path, "");
}

TEST(ProcTest, CodeThatWasCopiedOntoHugePagesGoesBackToItsBinary) {
  std::vector<Mmap> maps = ParseMaps(
      "400000-401000 r--p 00000000 fe:01 12 /bin/db\n"
      "401000-600000 r-xp 00001000 fe:01 12 /bin/db\n"
      "600000-a00000 r-xp 00000000 00:00 0 \n"
      "a00000-a10000 r-xp 00600000 fe:01 12 /bin/db\n"
      "7f0000000000-7f0000200000 r-xp 00000000 00:00 0 \n"
      "7f0000200000-7f0000201000 r--p 00000000 fe:01 13 /lib/libc.so\n",
      7);
  RestoreCopiedCode(maps);
  EXPECT_EQ(std::tuple(maps.at(2).path, maps.at(2).file_offset), std::tuple("/bin/db", 0x200000));
  EXPECT_EQ(maps.at(4).path, "");
}

}  // namespace
}  // namespace memd
