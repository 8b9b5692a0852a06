#include "decoders/perf/data_src.h"

#include <gtest/gtest.h>

namespace memd::perf {
namespace {

Processor Skylake() { return Processor::Parse("x86_64", "GenuineIntel,6,85,4"); }
Processor SapphireRapids() { return Processor::Parse("x86_64", "GenuineIntel,6,143,8"); }
Processor Zen3() { return Processor::Parse("x86_64", "AuthenticAMD,25,1,1"); }
Processor Power9() { return Processor::Parse("ppc64le", "004e1202"); }

constexpr uint64_t kHit = 0x2, kMiss = 0x4, kRemote = Bit(37);

constexpr uint64_t Load(uint64_t old_level, uint64_t level = 0, uint64_t hops = 0) {
  return 2 | old_level << 5 | level << 33 | hops << 43;
}

std::pair<Level, Hops> Place(uint64_t data_src, const Processor& processor = Skylake()) {
  const Access access = DecodeDataSource(data_src, processor);
  return {access.level, access.hops};
}

TEST(DataSourceTest, ReadsRealSkylakeValues) {
  EXPECT_EQ(DecodeDataSource(0x10268100142, Skylake()),
            (Access{Op::kLoad, Level::kL1, Hops::kLocal, Snoop::kNone, Tlb::kHit, Locked::kNo}));
  EXPECT_EQ(DecodeDataSource(0x1026A100142, Skylake()).locked, Locked::kYes);
  EXPECT_EQ(DecodeDataSource(0x11868100242, Skylake()).level, Level::kLfb);
  EXPECT_EQ(DecodeDataSource(0x10650100842, Skylake()),
            (Access{Op::kLoad, Level::kL3, Hops::kLocal, Snoop::kNone, Tlb::kMiss, Locked::kNo}));
}

TEST(DataSourceTest, EverySpellingOfNothingIsUnknown) {
  for (const uint64_t nothing : {0x1E05080021ULL, 0x5080021ULL, 0ULL}) {
    for (const Processor& processor : {SapphireRapids(), Zen3(), Power9()})
      EXPECT_EQ(DecodeDataSource(nothing, processor), Access{});
  }
  EXPECT_EQ(DecodeDataSource(0x1E05080023, Power9()), Access{.op = Op::kLoad});
}

TEST(DataSourceTest, OldAndNewFieldsGiveOneLevel) {
  EXPECT_EQ(Place(Load(0x20 | kHit)), std::pair(Level::kL2, Hops::kLocal));
  EXPECT_EQ(Place(Load(0x20 | kHit, 2)), std::pair(Level::kL2, Hops::kLocal));
  EXPECT_EQ(Place(Load(0x100 | kHit, 15)), std::pair(Level::kRam, Hops::kRemote));
  EXPECT_EQ(Place(Load(0x2000 | kHit)), std::pair(Level::kUncached, Hops::kLocal));
  EXPECT_EQ(Place(Load(0, 9)), std::pair(Level::kCxl, Hops::kLocal));
  EXPECT_EQ(Place(Load(kHit, 14) | kRemote), std::pair(Level::kPmem, Hops::kRemote));
  EXPECT_EQ(Place(Load(kHit, 13, 3) | kRemote), std::pair(Level::kRam, Hops::kSocket));
  EXPECT_EQ(Place(Load(0x100 | kHit, 3) | kRemote), std::pair(Level::kRam, Hops::kRemote));  // Before Skylake.
}

TEST(DataSourceTest, AMissIsNeitherAHitNorDram) {
  EXPECT_EQ(Place(Load(kMiss, 3)), std::pair(Level::kL3Miss, Hops::kUnknown));
  EXPECT_EQ(Place(0x182, Power9()), std::pair(Level::kL1Miss, Hops::kUnknown));
  EXPECT_EQ(Place(Load(0x8 | kHit | kMiss)), std::pair(Level::kL1, Hops::kLocal));
}

TEST(DataSourceTest, ANeighboursCacheIsNotRemote) {
  EXPECT_EQ(DecodeDataSource(0x82600800842, Power9()), (Access{Op::kLoad, Level::kL3, Hops::kCore, Snoop::kHitm}));
  EXPECT_EQ(Place(Load(0x440 | kHit), Zen3()), std::pair(Level::kCache, Hops::kLocal));
  EXPECT_EQ(Place(Load(0x400 | kHit), Skylake()), std::pair(Level::kCache, Hops::kRemote));

  const Access old_kernel = DecodeDataSource(Load(0x400 | kHit), Power9());
  EXPECT_EQ(std::tuple(old_kernel.level, old_kernel.hops, old_kernel.imprecise_level),
            std::tuple(Level::kCache, Hops::kLocal, true));
  EXPECT_FALSE(DecodeDataSource(Load(0x400 | kHit, 11, 3) | kRemote, Power9()).imprecise_level);
}

TEST(DataSourceTest, TheFirstSnoopThatAppliesWins) {
  const auto snoop = [](uint64_t flags, uint64_t extra) {
    return DecodeDataSource(2 | flags << 19 | extra << 38, Skylake()).snoop;
  };
  EXPECT_EQ(snoop(0x10, 2), Snoop::kHitm);
  EXPECT_EQ(snoop(0x1, 3), Snoop::kPeer);
  EXPECT_EQ(snoop(0x4, 1), Snoop::kFwd);
  EXPECT_EQ(snoop(0x2 | 0x8, 0), Snoop::kMiss);
}

TEST(DataSourceTest, EachVendorsTlbSpelling) {
  const auto tlb = [](uint64_t flags) { return DecodeDataSource(2 | flags << 26, Zen3()).tlb; };
  EXPECT_EQ(tlb(0x1A), Tlb::kHit);
  EXPECT_EQ(tlb(0x22), Tlb::kHit);
  EXPECT_EQ(tlb(0x12), Tlb::kL2Hit);
  EXPECT_EQ(tlb(0x24), Tlb::kMiss);
}

TEST(DataSourceTest, NoIsSaidOnlyByHardwareThatCouldSayYes) {
  constexpr uint64_t kNotAvailable = 2 | Bit(24) | Bit(40);
  EXPECT_EQ(DecodeDataSource(kNotAvailable, Skylake()).blocked, Blocked::kUnknown);
  EXPECT_EQ(DecodeDataSource(kNotAvailable, SapphireRapids()).blocked, Blocked::kNo);
  EXPECT_EQ(DecodeDataSource(2 | Bit(41), SapphireRapids()).blocked, Blocked::kData);
  EXPECT_EQ(DecodeDataSource(2 | Bit(42), SapphireRapids()).blocked, Blocked::kAddr);
  EXPECT_EQ(DecodeDataSource(kNotAvailable, Skylake()).locked, Locked::kUnknown);
  EXPECT_EQ(DecodeDataSource(kNotAvailable, Zen3()).locked, Locked::kNo);
  EXPECT_EQ(DecodeDataSource(2, Power9()).locked, Locked::kUnknown);
}

TEST(ProcessorTest, KnowsWhatEachCanTell) {
  EXPECT_FALSE(Zen3().ReportsHitm());
  EXPECT_TRUE(Processor::Parse("x86_64", "AuthenticAMD,25,17,1").ReportsHitm());
  EXPECT_FALSE(Processor::Parse("x86_64", "GenuineIntel,6,158,9").HasSplitLatency());
  EXPECT_EQ(Processor::Parse("ppc64", "78,4610").family, 9);
  EXPECT_EQ(Processor::Parse("ppc64le", "0x00800200").family, 10);
  EXPECT_EQ(Processor::Parse("", "").vendor, Vendor::kUnknown);
}

}  // namespace
}  // namespace memd::perf
