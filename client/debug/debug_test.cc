// Names from programs that the compiler builds here: DWARF, and stubs.

#include <gmock/gmock.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/debug/debug_backend.h"
#include "client/debug/enrich.h"
#include "daemon/engine/engine.h"
#include "profile/analysis/analyses.h"
#include "test/fixtures/answers.h"
#include "test/fixtures/built_program.h"
#include "test/fixtures/process.h"
#include "test/fixtures/recording.h"

namespace memd::fixtures {
namespace {

using ::testing::ElementsAre, ::testing::HasSubstr, ::testing::IsEmpty;

// It prints the places of the instruction after a call from line 9, and of some data.
constexpr const char* kSource = R"(#include <array>
#include <cstdio>
extern char __executable_start;
struct Base { long id; };
struct Slot : Base { int hits; unsigned low : 8, high : 8; };
namespace app { struct Stats { long total = 1; std::array<Slot, 4> slots; } g_stats; }
void Print(void* at) { printf("%ld ", (char*)at - &__executable_start); }
[[gnu::noinline]] void Mark() { Print((char*)__builtin_return_address(0) - 1); }
[[gnu::always_inline]] inline void Inner() { Mark(); }
[[gnu::always_inline]] inline void Outer() { Inner(); }
int main() {
  Outer();
  static const char* words[3] = {""};
  Slot& slot = app::g_stats.slots[2];
  for (void* at : {(void*)&slot.id, (void*)&slot.hits, (void*)((char*)&slot.hits + 5), (void*)&words[1]}) Print(at);
})";

class DebugTest : public ::testing::Test {
 protected:
  static constexpr uint64_t kBase = 0x10000000;

  std::string Run(const std::string& script) const {
    const Outcome outcome = Shell(absl::StrCat("set -e; cd ", directory_.path(), "; ", script));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }
  // A recording with a load of each of the program's data, all from one instruction.
  void Build(const std::string& flags, const std::string& find_code = "") {
    directory_.Write("app.cc", kSource);
    std::vector<uint64_t> places;
    const std::string printed =
        Run(absl::StrCat("g++ -pie -fPIE -Wl,--build-id=0xabcdef01 ", flags, " app.cc -o app; ./app"));
    for (const absl::string_view word : absl::StrSplit(printed, ' ', absl::SkipEmpty()))
      places.push_back(std::stoull(std::string(word)));
    if (!find_code.empty()) places.at(0) = std::stoull(Run(find_code), nullptr, 16);

    Recording recording;
    const RecordWriter writer = recording.AddPebsEvent();
    std::string records = MmapRecordsOf(directory_ / "app", kBase, writer);
    for (size_t i = 1; i < places.size(); ++i)
      records +=
          writer.Write(Sample{.time_ns = i, .ip = kBase + places[0], .address = kBase + places[i], .data_src = kL1Hit});
    recording.Add(records);
    directory_.Write("perf.data", recording.Build());
  }
  v1::Answer Query(absl::string_view keys, absl::string_view filters = "", const std::string& symfs = "") const {
    const std::unique_ptr<Backend> engine = NewEngine({directory_ / "perf.data", symfs});
    v1::Answer answer;
    EXPECT_TRUE(DebugBackend(*engine, symfs).Query(Ask(keys, filters), Into(answer)).ok());
    return answer;
  }

  const TempDir directory_;
};

TEST_F(DebugTest, GivesLinesInlinedFunctionsTypesAndFields) {
  for (const char* flags : {"-O1 -g", "-O0 -gdwarf-4 -gz", "-O1 -g -gz=zlib-gnu", "-O1 -gdwarf-3", "-O1 -g -gdwarf64",
                            "-O1 -g -gsplit-dwarf", "-O1 -g -gz -gsplit-dwarf"}) {
    Build(flags);
    EXPECT_EQ(CountsOf(Query("symbol,srcline,inlined")), (Counts{{"main,app.cc:9,Inner < Outer", 4}})) << flags;
    EXPECT_EQ(CountsOf(Query("type,field")), (Counts{{"Stats,g_stats.slots[].id", 1},
                                                     {"Stats,g_stats.slots[].hits", 1},
                                                     {"Stats,g_stats.slots[].high", 1},
                                                     {"char*[],words[]", 1}}))
        << flags;
  }
}

TEST_F(DebugTest, ReadsSectionsThatAreCompressedWithZstd) {
  Build("-O1 -g");
  Run("objcopy --compress-debug-sections=zstd app");
  EXPECT_EQ(CountsOf(Query("srcline,type")), (Counts{{"app.cc:9,Stats", 3}, {"app.cc:9,char*[]", 1}}));
}

TEST_F(DebugTest, ReadsWhatDwzHasMovedToACommonFile) {
  if (Shell("command -v dwz").status != 0) GTEST_SKIP() << "it needs dwz";
  for (const char* name : {"common", "$PWD/common"}) {
    Build("-O1 -g");
    Run(absl::StrCat("cp app twin; dwz -m common -M ", name, " app twin; objcopy --compress-debug-sections app;",
                     "objcopy --compress-debug-sections common"));
    EXPECT_EQ(CountsOf(Query("inlined,type")), (Counts{{"Inner < Outer,Stats", 3}, {"Inner < Outer,char*[]", 1}}));
  }
}

TEST_F(DebugTest, AnnotatesAFunctionWithItsCodeAndLines) {
  Build("-O1 -g", "objdump -d app | grep -E '(call|bl).*<_Z4Markv>'");
  v1::AnalysisRequest request;
  request.set_symbol("main");
  v1::InstructionReport report = AnalyzeInstructions(request, *NewEngine({directory_ / "perf.data"})).value();
  DebugKeys keys("");
  Enrich(keys, report, /*whole=*/true);
  EXPECT_GT(report.rows_size(), 10);
  const auto sampled = std::ranges::find(report.rows(), 4, &v1::InstructionReport::Instruction::samples);
  ASSERT_NE(sampled, report.rows().end());
  EXPECT_THAT(sampled->text(), HasSubstr("<Mark>"));
  EXPECT_EQ(sampled->srcline() + " " + sampled->inlined() + " " + sampled->levels(), "app.cc:9 Inner < Outer L1 100%");
}

TEST_F(DebugTest, StepsOutOfInlinedLibraryCodeForAFindingsLine) {
  directory_.Write("app.cc", R"(#include <atomic>
extern "C" long Read(std::atomic<long>& count) {
  return count.load(std::memory_order_relaxed);
})");
  const std::string code =
      "app+0x" + Run("g++ -O2 -g -shared -fcf-protection=none -Wl,--build-id=0xabcdef01 app.cc -o app;"
                     "nm app | awk '$3 == \"Read\" { printf \"%s\", $1 }'");
  const std::string binary = directory_ / "app@abcdef01";
  DebugKeys keys("");
  EXPECT_THAT(keys.ValueOf(KeyNamed("srcline"), std::vector<absl::string_view>{code, binary}),
              HasSubstr("atomic_base.h:"));
  EXPECT_EQ(keys.SourceLineOf(code, binary), "app.cc:3");
}

TEST(DisassemblerTest, GoesByTheFilesArchitecture) {
  const auto text = [](uint16_t machine, const std::string& hex, bool is_big_endian = false) {
    return Disassemble({machine, is_big_endian, 0x1000, absl::HexStringToBytes(hex)}).value().back().text;
  };
  EXPECT_EQ(text(EM_X86_64, "90488b4708"), "mov rax, qword ptr [rdi + 8]");
  EXPECT_EQ(text(EM_AARCH64, "ffffffff200440f9"), "ldr x0, [x1, #8]");
  EXPECT_EQ(text(EM_PPC64, "080064e8"), "ld r3, 8(r4)");
  EXPECT_EQ(text(EM_PPC64, "e8640008", /*is_big_endian=*/true), "ld r3, 8(r4)");
  EXPECT_FALSE(Disassemble({EM_MIPS, false, 0, "1234"}).ok());
}

TEST_F(DebugTest, FiltersKeepTheLedgerWhole) {
  Build("-O1 -g");
  const v1::Answer answer = Query("op", "type=Stats srcline=app.cc:9");
  EXPECT_EQ(CountsOf(answer), (Counts{{"load", 3}}));
  EXPECT_EQ(answer.summary().total().samples(), 3);
  EXPECT_EQ(answer.summary().ledger().filtered(), 1);
  EXPECT_THAT(CountsOf(Query("op", "srcline=app.cc:10")), IsEmpty());
}

TEST_F(DebugTest, TakesSeparateDebugFilesOfTheSameBuildOnly) {
  Build("-O1 -g");
  const std::string path = "root/usr/lib/debug/.build-id/ab/cdef01.debug";
  directory_.Write(path, "");
  Run(absl::StrCat("objcopy --only-keep-debug app ", path, "; strip app"));
  const v1::Answer without = Query("symbol,srcline");
  EXPECT_EQ(CountsOf(without), (Counts{{"unknown,unknown", 4}}));
  EXPECT_THAT(without.summary().source().warnings(),
              ::testing::Contains(HasSubstr("no debug information was found for app")));
  EXPECT_EQ(CountsOf(Query("symbol,srcline", "", directory_ / "root")), (Counts{{"main,app.cc:9", 4}}));
  Run("g++ -O1 -g app.cc -o " + path);
  EXPECT_EQ(CountsOf(Query("symbol,srcline", "", directory_ / "root")), (Counts{{"unknown,unknown", 4}}));
}

TEST_F(DebugTest, AsksDebuginfodOnlyIfItIsConfigured) {
  Build("-O1 -g");
  directory_.Write("server/buildid/abcdef01/executable", "");
  Run("cd server/buildid/abcdef01; cp ../../../app executable; mv ../../../app debuginfo");
  setenv("DEBUGINFOD_CACHE_PATH", (directory_ / "cache").c_str(), 1);
  unsetenv("DEBUGINFOD_URLS");
  EXPECT_EQ(CountsOf(Query("srcline")), (Counts{{"unknown", 4}}));
  setenv("DEBUGINFOD_URLS", ("file://" + directory_ / "server").c_str(), 1);
  EXPECT_EQ(CountsOf(Query("srcline")), (Counts{{"app.cc:9", 4}}));
  unsetenv("DEBUGINFOD_URLS");
}

TEST_F(DebugTest, NamesStubsAsTheDisassemblerDoes) {
  for (const char* flags : {"", "-Wl,-z,now", "-fuse-ld=gold"}) {
    Build(flags, "objdump -d app | grep '<printf@plt>:'");
    EXPECT_THAT(CountsOf(Query("symbol")), ElementsAre(std::pair("printf@plt", 4))) << flags;
  }
}

}  // namespace
}  // namespace memd::fixtures
