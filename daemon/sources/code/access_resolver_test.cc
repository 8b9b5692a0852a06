#include "daemon/sources/code/access_resolver.h"

#include <gtest/gtest.h>
#include <linux/perf_event.h>

#include <array>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "daemon/sources/code/bounded_cache.h"
#include "daemon/sources/code/code_file.h"
#include "daemon/sources/code/code_image.h"
#include "daemon/sources/code/fake_code.h"
#include "daemon/sources/code/jit_plans.h"
#include "decoders/instructions/test_code.h"

namespace memd {
namespace {

using instructions::FromHex;
using Bounds = CodeImage::Bounds;

constexpr char kLoad[] = "488b07", kStore[] = "488907";  // mov rax, [rdi] and mov [rdi], rax.
constexpr char kReturn[] = "c3";
constexpr uint64_t kInFile = CodeImage::kCodeOffset;

std::string Nops(size_t count) {
  std::string hex;
  while (count-- > 0) hex += "90";
  return hex;
}

std::string Raw(const std::string& hex) {
  const std::vector<uint8_t> bytes = FromHex(hex);
  return {bytes.begin(), bytes.end()};
}

std::string FileOf(const std::string& hex, Bounds bounds = Bounds::kFrames) {
  return CodeImage{FromHex(hex), {{0, FromHex(hex).size()}}, bounds}.Encode();
}

class AccessResolverTest : public ::testing::Test {
 protected:
  // Every register holds 0x1000.
  std::string Sample(uint64_t offset, uint32_t pid = 1, uint64_t abi = PERF_SAMPLE_REGS_ABI_64) {
    std::array<uint64_t, 18> registers{};
    registers.fill(0x1000);
    ResolvedSample sample{.time_ns = now_ns_, .ip = FakeCode::kStart + offset, .pid = pid, .tid = pid};
    resolver_->ResolveTimerSample({abi, registers}, sample);
    return instructions::Describe(sample, FakeCode::kStart + offset);
  }

  FakeCode code_;
  uint64_t now_ns_ = 0;
  std::unique_ptr<AccessResolver> resolver_ =
      AccessResolver::Create(code_, SamplePosition::kAfter, Architecture::kX86).value();
};

TEST_F(AccessResolverTest, StartsFromAFrameOrASymbol) {
  uint32_t pid = 0;
  for (const Bounds bounds : {Bounds::kFrames, Bounds::kSymbols, Bounds::kNone}) {
    code_.MapFile(FileOf(absl::StrCat(kLoad, kReturn), bounds));
    // So close to the start, decodings have not yet agreed.
    EXPECT_EQ(Sample(kInFile + 3, ++pid), bounds == Bounds::kNone ? "unknown" : "load 8 0x1000 at -3");
  }
  code_.MapFile(FileOf(absl::StrCat(Nops(40), kLoad, kReturn), Bounds::kNone));
  EXPECT_EQ(Sample(kInFile + 43, ++pid), "load 8 0x1000 at -3");
  EXPECT_EQ(code_.reads, 0);
}

TEST_F(AccessResolverTest, SeesTheJumpBackFromAFunctionsRarePart) {
  // jp rare; mov rax, [rdi]; ret; rare: jmp to the ret, or ud2
  for (const auto& [pid, rare, expected] : {std::tuple(1, "ebfd", "unknown"), {2, "0f0b", "load 8 0x1000 at -3"}}) {
    code_.MapFile(CodeImage{FromHex(absl::StrCat("7a04", kLoad, kReturn, rare)), {{0, 6}, {6, 2}}}.Encode());
    EXPECT_EQ(Sample(kInFile + 5, pid), expected);
  }
}

TEST_F(AccessResolverTest, RemembersTheJumpTargetsOfALargeFunction) {
  // jp over one load; three loads; ret
  code_.MapFile(FileOf(absl::StrCat(Nops(300), "7a03", kLoad, kLoad, kLoad, kReturn)));
  EXPECT_EQ(Sample(kInFile + 311), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(kInFile + 308), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(kInFile + 305), "unknown");
}

TEST_F(AccessResolverTest, SeesAJumpFromFarAwayInCodeWithoutBounds) {
  // The jump goes back by 10,006 bytes, to the ret.
  const std::string hex = absl::StrCat(Nops(40), kLoad, kReturn, Nops(10'000), "e9 ead8ffff");
  code_.MapMemory(Raw(hex));
  EXPECT_EQ(Sample(43), "unknown");
  code_.MapFile(FileOf(hex, Bounds::kNone));
  EXPECT_EQ(Sample(kInFile + 43, 2), "unknown");
}

TEST_F(AccessResolverTest, DecodesAProcessThatHasExitedFromAFileThatItKnows) {
  code_.MapFile(FileOf(absl::StrCat(kLoad, kStore, kReturn)));
  EXPECT_EQ(Sample(kInFile + 3), "load 8 0x1000 at -3");
  code_.has_exited = true;
  EXPECT_EQ(Sample(kInFile + 6, 2), "store 8 0x1000 at -3");
  code_.MapFile(FileOf(absl::StrCat(kLoad, kStore, kReturn)));
  EXPECT_EQ(Sample(kInFile + 6, 3), "unknown");
}

TEST_F(AccessResolverTest, FollowsChangesOfMappings) {
  code_.MapFile(FileOf(absl::StrCat(kLoad, kReturn)));
  EXPECT_EQ(Sample(kInFile + 3), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(kInFile + 3), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(1 << 30), "unknown");
  EXPECT_EQ(code_.listings, 1);

  code_.MapFile(FileOf(absl::StrCat(kStore, kReturn)));
  resolver_->OnCodeMapped(1);
  EXPECT_EQ(Sample(kInFile + 3), "store 8 0x1000 at -3");

  // The same file, written anew, and run by a new process with the same pid.
  const std::string longer = FileOf(absl::StrCat(kLoad, kReturn, kReturn));
  ASSERT_EQ(pwrite(code_.file.get(), longer.data(), longer.size(), 0), std::ssize(longer));
  resolver_->ForgetProcess(1);
  EXPECT_EQ(Sample(kInFile + 3), "load 8 0x1000 at -3");
}

TEST_F(AccessResolverTest, ReadsJitCodeAgainOncePerWindow) {
  code_.MapMemory(Raw(absl::StrCat(Nops(40), kLoad, kLoad, kReturn)));
  EXPECT_EQ(Sample(43), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(46), "load 8 0x1000 at -3");
  code_.reads = 0;
  now_ns_ += JitPlans::kFreshNs;
  EXPECT_EQ(Sample(43), "load 8 0x1000 at -3");
  EXPECT_EQ(Sample(46), "load 8 0x1000 at -3");
  EXPECT_EQ(code_.reads, 1);

  code_.MapMemory(Raw(absl::StrCat(Nops(40), kStore, kStore, kReturn)));
  now_ns_ += JitPlans::kFreshNs;
  EXPECT_EQ(Sample(43), "store 8 0x1000 at -3");
}

TEST_F(AccessResolverTest, ReadsAWritableMappingFromMemory) {
  code_.MapFile(FileOf(absl::StrCat(Nops(40), kLoad, kReturn)));
  code_.memory = FileOf(absl::StrCat(Nops(40), kStore, kReturn));
  code_.mapping.is_writable = true;
  EXPECT_EQ(Sample(kInFile + 43), "store 8 0x1000 at -3");
}

TEST_F(AccessResolverTest, NeedsTheThreadPointerForThreadLocalData) {
  code_.MapFile(FileOf("64488b07 c3"));  // mov rax, fs:[rdi]
  EXPECT_EQ(Sample(kInFile + 4), "load 8 ? at -4");
  code_.thread_pointer = 0x70000;
  resolver_->ForgetThread(1, 1);
  EXPECT_EQ(Sample(kInFile + 4), "load 8 0x71000 at -4");
}

TEST_F(AccessResolverTest, Leaves32BitProgramsAlone) {
  code_.MapFile(FileOf(absl::StrCat(kLoad, kReturn)));
  EXPECT_EQ(Sample(kInFile + 3, 1, PERF_SAMPLE_REGS_ABI_32), "unknown");
}

TEST_F(AccessResolverTest, StopsDecodingWhileEverySampleBringsCostlyCode) {
  code_.MapMemory(Raw(absl::StrCat(Nops(40), kLoad, kReturn)) + std::string(64 << 10, '\xCC'));
  uint32_t pid = 1;
  while (pid < 1000 && Sample(43, pid) != "unknown") ++pid;
  EXPECT_GT(pid, 100);
  EXPECT_LT(pid, 1000);
  for (int i = 0; i < 100; ++i) Sample(43, pid - 1);
  EXPECT_EQ(Sample(43, pid), "load 8 0x1000 at -3");
}

TEST(CodeFileTest, FindsEachOfManyFunctions) {
  for (const Bounds bounds : {Bounds::kFrames, Bounds::kSymbols}) {
    CodeImage image{std::vector<uint8_t>(8000), {}, bounds};
    for (uint32_t start = 0; start < image.code.size(); start += 8) image.functions.emplace_back(start, 5);
    FakeCode code;
    code.MapFile(image.Encode());
    const std::unique_ptr<CodeFile> file = CodeFile::Open(std::move(code.file));
    ASSERT_NE(file, nullptr);
    const uint64_t first = file->AddressOf(kInFile).value();
    EXPECT_FALSE(file->FindFunction(first - 1));
    for (const auto& [start, bytes] : image.functions) {
      ASSERT_EQ(file->FindFunction(first + start).value().address, first + start);
      ASSERT_EQ(file->FindFunction(first + start + bytes - 1).value().address, first + start);
      ASSERT_FALSE(file->FindFunction(first + start + bytes));
    }
  }
}

TEST(BoundedCacheTest, KeepsWhatIsUsedAndDropsTheRest) {
  BoundedCache<int, int> cache(100'000);
  for (int key = 0; key < 1000; ++key) {
    cache.Put(key, key, 1000);
    ASSERT_NE(cache.Find(0), nullptr);
  }
  EXPECT_EQ(*cache.Find(999), 999);
  for (int key = 1; key < 900; ++key) ASSERT_EQ(cache.Find(key), nullptr);
}

}  // namespace
}  // namespace memd
