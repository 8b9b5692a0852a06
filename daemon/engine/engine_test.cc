// What the engine says about a recording: every key, time ranges, windows and listings.

#include "daemon/engine/engine.h"

#include <gmock/gmock.h>

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "profile/schema/keys.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/elf_image.h"
#include "test/fixtures/files.h"
#include "test/fixtures/recording.h"
#include "test/fixtures/simulation.h"
#include "test/fixtures/spe_record.h"

namespace memd {
namespace {

using fixtures::Ask, fixtures::Counts, fixtures::ElfImage, fixtures::Recording, fixtures::RecordWriter,
    fixtures::SpeRecord;
using ::testing::ElementsAre;

constexpr perf::TaskId kLeader = {70, 70}, kThread = {70, 71};
constexpr uint64_t kBase = 0x50000000, kSecond = 1'000'000'000;

class EngineTest : public ::testing::Test {
 protected:
  void Launch(Recording& recording, const RecordWriter& event) {
    recording.SetTwoNodes(4, Bit(30));
    recording.Add(event.Write(1, 0, perf::Comm{kLeader, "server", true}) +
                  event.Write(2, 0, perf::Fork{kThread, kLeader}) + event.Write(3, 0, perf::Comm{kThread, "worker"}));
    for (const perf::Mmap& mapping : image_.MapAt(kLeader, directory_.Write("libx.so", image_.Encode()), kBase))
      recording.Add(event.Write(4, 0, mapping));
  }
  void Save(Recording& recording) { directory_.Write("simulated.data", recording.Build()); }
  std::unique_ptr<Backend> Engine() { return NewEngine({.path = directory_ / "simulated.data"}); }
  Counts Count(const v1::QueryRequest& request) {
    answer_.Clear();
    const absl::Status status = Engine()->Query(request, fixtures::Into(answer_));
    EXPECT_TRUE(status.ok()) << status;
    return fixtures::CountsOf(answer_);
  }
  // Each key alone, as a filter, and all of them together.
  void ExpectValues(const std::map<std::string, std::string>& values, std::set<std::string>& tested) {
    v1::QueryRequest all = Ask("", "op=load op=branch");
    std::vector<std::string> row;
    for (const auto& [key, value] : values) {
      EXPECT_EQ(Count(Ask(key, "op=load op=branch")), (Counts{{value, 1}})) << key;
      if (key != "time") {
        EXPECT_EQ(Count(Ask("", absl::StrCat(key == "op" ? "" : "op=load op=branch ", key, "=", value))),
                  (Counts{{"", 1}}))
            << key;
      }
      all.add_keys(key);
      row.push_back(value);
      tested.insert(key);
    }
    EXPECT_EQ(Count(all), (Counts{{absl::StrJoin(row, ","), 1}}));
  }

  const fixtures::TempDir directory_;
  const ElfImage image_{"id",
                        {{"_ZN1a1bEv", ElfImage::kText, 0x40},
                         {"callee", ElfImage::kText + 0x40, 0x40},
                         {"g_count", ElfImage::kData + 0x80, 16}}};
  v1::Answer answer_;
};

TEST_F(EngineTest, EveryKeyHasItsValue) {
  std::set<std::string> tested;
  const uint64_t ip = kBase + ElfImage::kText + 4;
  Recording pebs;
  const RecordWriter loads = pebs.AddPebsEvent();
  pebs.SetProcessor("x86_64", "GenuineIntel,6,173,1");  // Granite Rapids, which has a retire latency.
  Launch(pebs, loads);
  pebs.Add(loads.Write({kThread, 5 * kSecond + 7, 1, ip, kBase + ElfImage::kData + 0x88,
                        3ULL << 48 | 120ULL << 32 | 100, 0x20652800842, Bit(30) + 8, 4096}));
  Save(pebs);
  ExpectValues({{"op", "load"},
                {"mem", "L3"},
                {"hops", "local"},
                {"snoop", "hitm"},
                {"tlb", "miss"},
                {"locked", "yes"},
                {"blocked", "data"},
                {"latency", "96-103"},
                {"workload", "server"},
                {"comm", "worker"},
                {"pid", "70"},
                {"tid", "71"},
                {"cpu", "1"},
                {"cpu_node", "0"},
                {"dso", "libx.so"},
                {"symbol", "a::b()"},
                {"code", "libx.so+0x1004"},
                {"dso_daddr", "libx.so"},
                {"symbol_daddr", "g_count"},
                {"data_kind", "file"},
                {"mapping_size", "16777216"},
                {"data", "libx.so+0x1001088"},
                {"binary", directory_ / "libx.so@" + absl::BytesToHexString(image_.build_id)},
                {"binary_daddr", directory_ / "libx.so@" + absl::BytesToHexString(image_.build_id)},
                {"data_page_size", "4096"},
                {"data_node", "1"},
                {"time", "5.000000007"},
                {"period", "1000"},
                {"ip", "0x50001004"},
                {"daddr", "0x51002088"},
                {"phys_daddr", "0x40000008"},
                {"dcacheline", "0x51002080"},
                {"local_weight", "100"},
                {"issue_latency", "20"},
                {"retire_latency", "3"},
                {"data_src", "0x20652800842"},
                {"event", "unknown"},
                {"inst_type", "unknown"}},
               tested);

  Recording contained;
  const RecordWriter faults = contained.AddPebsEvent(Recording::kMemoryFields | perf::sample::kCgroup);
  const std::string pod = "pod" + std::string(32, '1');
  const std::string cgroup = "/kubepods/" + pod + "/" + std::string(64, 'a');
  contained.Add(faults.Write(1, 0, perf::Cgroup{.task = {}, .path = cgroup, .id = 77}));
  contained.Add(faults.Write(2, 0, perf::KernelSymbol{Bit(63), 64, "bpf_prog_1_filter", true}));
  contained.Add(faults.Write({.time_ns = 3, .ip = Bit(63) + 8, .data_src = fixtures::kL1Hit, .cgroup = 77}));
  Save(contained);
  ExpectValues({{"cgroup", cgroup},
                {"pod", "pod/" + pod.substr(3)},
                {"workload", "pod/" + pod.substr(3)},
                {"container", "aaaaaaaaaaaa"},
                {"dso", "[bpf]"},
                {"symbol", "bpf_prog_1_filter"}},
               tested);

  Recording called;
  namespace field = perf::sample;
  const RecordWriter chains =
      called.AddPebsEvent(field::kIp | field::kTid | field::kTime | field::kCallchain | field::kDataSrc);
  Launch(called, chains);
  constexpr uint64_t kUserContext = -uint64_t{512};
  fixtures::ByteWriter body = chains.NewBody();
  body.U64(ip + 0x40).U32(kThread.pid).U32(kThread.tid).U64(kSecond);
  body.U64(3).U64(kUserContext).U64(ip + 0x40).U64(ip + 8).U64(fixtures::kL1Hit);
  called.Add(chains.Frame(perf::RecordType::kSample, perf::misc::kUser, body.bytes()));
  Save(called);
  ExpectValues({{"stack", "[truncated];a::b();callee"}, {"caller", "a::b()"}}, tested);

  Recording contended;
  Launch(contended, contended.AddSpeEvent({fixtures::kNeoverseN1}));
  contended.AddTrace(
      0, SpeRecord{.context = 71, .address = kBase + ElfImage::kData + 0xc8, .source = 9, .ticks = 9}.Encode());
  Save(contended);
  tested.insert("line");  // It is a hash. The next two are known only for a sample that has one.
  ExpectValues({{"line_offset", "72"}, {"line_place", "libx.so+0x10010c8"}, {"hot_range", "unknown"}}, tested);

  Recording spe;
  Launch(spe, spe.AddSpeEvent({fixtures::kNeoverseN1}));
  spe.AddTrace(0, SpeRecord{.pc = ip,
                            .context = 71,
                            .operation = SpeRecord::kBranch,
                            .events = 0x82,
                            .translation_latency = 9,
                            .target = ip + 0x40,
                            .ticks = 9}
                      .Encode());
  Save(spe);
  ExpectValues({{"op", "branch"},
                {"event", "branch-miss"},
                {"events", "branch-miss"},
                {"symbol_to", "callee"},
                {"addr_to", "0x50001044"},
                {"translation_latency", "9"},
                {"daddr", "unknown"},
                {"dso_daddr", "unknown"},
                {"data_node", "unknown"},
                {"locked", "unknown"}},
               tested);

  Recording power({.order = std::endian::big});
  power.SetProcessor("ppc64", "004e1202");
  const RecordWriter marked = power.AddEvent({.type = 4,
                                              .period = 1,
                                              .sample_type = Recording::kMemoryFields | perf::sample::kRegsIntr,
                                              .regs_intr = 3ULL << 43 | 1},
                                             "loads");
  // An old kernel's data source, which SIER corrects.
  power.Add(marked.Write(
      {.data_src = 0x208042, .registers = {0, 4ULL << 57 | Bit(22) | Bit(15) | 2 << 12 | Bit(7) | 5 << 1, 1}}));
  Save(power);
  ExpectValues({{"inst_type", "load"},
                {"icache", "L2"},
                {"hazard_stage", "lsu"},
                {"hazard_reason", "derat-miss"},
                {"stall_stage", "lsu"},
                {"stall_reason", "dcache-miss"},
                {"mem", "L2"},
                {"hops", "core"},
                {"tlb", "unknown"},
                {"footprint", "unknown"},
                {"concurrent", "unknown"},
                {"access_size", "unknown"},
                {"local_weight", "unknown"}},
               tested);
  EXPECT_EQ(answer_.summary().ledger().imprecise_level(), 0);
  EXPECT_EQ(tested.size(), std::ranges::count_if(AllKeys(), &Key::is_counted));
}

TEST_F(EngineTest, AnOldPowerKernelWithoutSierIsFlagged) {
  Recording recording;
  recording.SetProcessor("ppc64le", "004e1202");
  recording.Add(recording.AddEvent({.type = 4, .period = 1, .sample_type = Recording::kMemoryFields}, "loads")
                    .Write({.data_src = 0x208042}));
  Save(recording);
  EXPECT_EQ(Count(Ask("mem,hops")), (Counts{{"cache,local", 1}}));
  EXPECT_EQ(answer_.summary().ledger().imprecise_level(), 1);
}

TEST_F(EngineTest, OffsetsNeverGiveAwayAnAddress) {
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  Launch(recording, event);
  // The kernel gives an anonymous mapping's address as its offset, and perf a hidden kernel's start as 0.
  recording.Add(event.Write(5, 0, perf::Mmap{kLeader, 0x7F0000000000, 0x1000, 0x7F0000000000, "//anon", {}, true}));
  recording.Add(event.Write(0, 0, perf::Mmap{{}, 0, ~0ULL, 0, "[kernel.kallsyms]_text", {}, true, /*kernel=*/true}));
  for (const uint64_t ip : {0xFFFFFFFF81234567, 0x7F0000000010UL, 0x123UL})
    recording.Add(event.Write({.task = kLeader, .time_ns = 9, .ip = ip}));
  recording.Add(
      event.Write({.task = kLeader, .time_ns = 9, .ip = kBase + ElfImage::kText, .mode = perf::misc::kGuestUser}));
  Save(recording);
  EXPECT_EQ(
      Count(Ask("code,symbol")),
      (Counts{{"[kernel],unknown", 1}, {"[anon]+0x10,unknown", 1}, {"unknown,unknown", 1}, {"[guest],unknown", 1}}));
}

TEST_F(EngineTest, AKernelThatReachesToTheEndOfMemoryHasOffsets) {
  constexpr uint64_t kStart = 0xFFFFB7D678810000;
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  Launch(recording, event);
  recording.Add(event.Write(0, 0, perf::Mmap{{}, kStart, ~kStart, kStart, "[kernel.kallsyms]_stext", {}, true, true}));
  for (const uint64_t ip : {kStart + 0x10, ~uint64_t{0xFF}, kStart + 0x10})
    recording.Add(event.Write({.task = kLeader, .time_ns = 9, .ip = ip}));
  Save(recording);
  EXPECT_EQ(Count(Ask("code")), (Counts{{"[kernel]+0x10", 2}, {"[kernel]", 1}}));
}

TEST_F(EngineTest, ARemappedAddressIsNamedAsOfEachSample) {
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  Launch(recording, event);
  recording.Add(event.Write(20, 1, perf::Mmap{kThread, kBase + ElfImage::kText, 0x20, 0, "/gone/liby.so", {}, true}));
  for (const uint64_t time_ns : {10, 30, 11, 31}) {
    for (const uint64_t offset : {0, 0x40})
      recording.Add(event.Write({.task = kLeader, .time_ns = time_ns, .ip = kBase + ElfImage::kText + offset}));
  }
  Save(recording);
  EXPECT_EQ(Count(Ask("dso,symbol")), (Counts{{"libx.so,a::b()", 2}, {"liby.so,unknown", 2}, {"libx.so,callee", 4}}));
}

TEST_F(EngineTest, TheSimulatedHostComesOutExactly) {
  for (const bool variant : {false, true}) {
    const Counts truth =
        fixtures::Simulation{.seconds = 2, .context_packets = variant, .padded = variant}.WriteTo(directory_.path());
    v1::QueryRequest request = Ask("comm,symbol,op,mem,hops,snoop,tlb");
    request.set_no_demangle(true);
    EXPECT_EQ(Count(request), truth);
    EXPECT_EQ(answer_.summary().ledger().decoded(), 16'000);
  }
}

TEST_F(EngineTest, AListingKeepsItsNamesWhileIdsAreUsedAgain) {
  constexpr uint32_t kProcesses = 12'000;
  Recording recording;
  const RecordWriter event = recording.AddPebsEvent();
  for (uint32_t pid = 1; pid <= kProcesses; ++pid) {
    const uint64_t time_ns = pid * kSecond / 100;
    recording.Add(event.Write(time_ns, 0, perf::Comm{{pid, pid}, absl::StrCat("p", pid), true}) +
                  event.Write({.task = {pid, pid}, .time_ns = time_ns + 1}) +
                  event.Write(time_ns + 2, 0, perf::Exit{{pid, pid}}));
    if (pid % 50 == 0) recording.FinishRound();
  }
  Save(recording);
  uint32_t right = 0;
  const auto check = [&](const v1::Samples& samples) {
    for (const v1::Row& row : samples.rows()) right += row.values(0) == "p" + row.values(1) ? 1 : 0;
    return absl::OkStatus();
  };
  EXPECT_TRUE(Engine()->ListSamples(Ask<v1::SamplesRequest>("comm,pid"), check).ok());
  EXPECT_EQ(right, kProcesses);
}

TEST_F(EngineTest, TimeRangesWindowsAndListingsAgree) {
  fixtures::Simulation{.cpus = 4, .seconds = 3}.WriteTo(directory_.path());
  v1::WatchRequest watch;
  *watch.mutable_query() = Ask("", "op=load op=store op=branch");
  std::vector<uint64_t> windows;
  EXPECT_TRUE(Engine()
                  ->Watch(watch,
                          [&](const v1::WatchResponse& response) {
                            windows.push_back(response.answer().summary().total().samples());
                            return absl::OkStatus();
                          })
                  .ok());
  EXPECT_THAT(windows, ElementsAre(4000, 4000, 4000));

  v1::QueryRequest last_second = watch.query();
  *last_second.mutable_since()->mutable_ago() = ToProto(absl::Seconds(1));
  EXPECT_EQ(Count(last_second), (Counts{{"", 4000}}));
  EXPECT_EQ(answer_.summary().ledger().filtered(), 8000);

  std::vector<std::string> times;
  EXPECT_TRUE(Engine()
                  ->ListSamples(Ask<v1::SamplesRequest>("time"),
                                [&](const v1::Samples& samples) {
                                  for (const v1::Row& row : samples.rows()) times.push_back(row.values(0));
                                  return absl::OkStatus();
                                })
                  .ok());
  EXPECT_EQ(times.size(), 12'000);
  EXPECT_TRUE(std::ranges::is_sorted(times));
}

}  // namespace
}  // namespace memd
