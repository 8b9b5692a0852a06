#include "decoders/spe/classify.h"

#include <gtest/gtest.h>

#include "test/fixtures/spe_record.h"

namespace memd::spe {
namespace {

using namespace event;  // NOLINT(google-build-using-namespace)
using fixtures::kAmpereOne, fixtures::kHiSilicon, fixtures::kNeoverseN1, fixtures::kNeoverseV2, fixtures::kUnlistedCore;

constexpr uint16_t kLoad = 0x0049, kStore = 0x0149, kNoSource = 0xFFFF;
constexpr uint32_t kRetired = 0x2;

Access Of(uint64_t midr, uint16_t operation, uint32_t events, uint16_t source = kNoSource, uint64_t filter = 0) {
  return Classify(Core::Of(midr, filter), {events | kRetired, operation, source});
}

TEST(ClassifyTest, EachCoreHasItsOwnCodes) {
  const std::tuple<uint64_t, uint16_t, Level, Hops, Snoop> cases[] = {
      {kNeoverseN1, 0x0, Level::kL1, Hops::kLocal, Snoop::kNone},
      {kNeoverseV2, 0x8, Level::kL2, Hops::kLocal, Snoop::kNone},
      {kNeoverseV2, 0x9, Level::kL2, Hops::kLocal, Snoop::kPeer},
      {kNeoverseV2, 0xA, Level::kL3, Hops::kLocal, Snoop::kPeer},
      {kNeoverseV2, 0xB, Level::kL3, Hops::kLocal, Snoop::kHit},
      {kNeoverseV2, 0xC, Level::kL3, Hops::kLocal, Snoop::kPeer},
      {kNeoverseV2, 0xE, Level::kRam, Hops::kLocal, Snoop::kNone},
      {kAmpereOne, 0x0, Level::kL2, Hops::kLocal, Snoop::kPeer},
      {kAmpereOne, 0x3, Level::kL3, Hops::kLocal, Snoop::kHit},
      {kAmpereOne, 0x7, Level::kRam, Hops::kLocal, Snoop::kNone},
      {kAmpereOne, 0x8, Level::kL1, Hops::kLocal, Snoop::kNone},
      {kAmpereOne, 0x9, Level::kL2, Hops::kLocal, Snoop::kNone},
      {kHiSilicon, 1, Level::kL2, Hops::kLocal, Snoop::kHitm},
      {kHiSilicon, 4, Level::kL3, Hops::kLocal, Snoop::kPeer},
      {kHiSilicon, 7, Level::kCache, Hops::kRemote, Snoop::kHitm},
      {kHiSilicon, 9, Level::kRam, Hops::kRemote, Snoop::kUnknown},
      {kHiSilicon, 13, Level::kIo, Hops::kLocal, Snoop::kNone},
      {kHiSilicon, 18, Level::kL1, Hops::kLocal, Snoop::kNone}};
  for (const auto& [midr, code, level, hops, snoop] : cases) {
    const Access access = Of(midr, kLoad, 0, code);
    EXPECT_EQ(std::tuple(access.level, access.hops, access.snoop), std::tuple(level, hops, snoop))
        << midr << " " << code;
  }
}

TEST(ClassifyTest, AnotherChipIsRemoteWithNoInventedLevel) {
  for (const Access& access : {Of(kNeoverseN1, kLoad, kLlcMiss, 0xD), Of(kAmpereOne, kLoad, 0, 0x5),
                               Of(kUnlistedCore, kLoad, kRemoteAccess)}) {
    EXPECT_EQ(access.level, Level::kUnknown);
    EXPECT_EQ(access.hops, Hops::kRemote);
  }
}

TEST(ClassifyTest, AMissingOrUnlistedSourceUsesTheEvents) {
  EXPECT_EQ(Of(kNeoverseN1, kLoad, kL1dAccess | kL1dMiss | kLlcAccess | kLlcMiss).level, Level::kL3Miss);
  EXPECT_EQ(Of(kAmpereOne, kLoad, kL1dAccess).snoop, Snoop::kUnknown);
  EXPECT_EQ(Of(kNeoverseN1, kLoad, kL1dAccess | kL1dMiss, 0x55).level, Level::kL1Miss);
}

TEST(ClassifyTest, EventsGiveTheLevelOnAnUnlistedCore) {
  const std::tuple<uint16_t, uint32_t, Level> cases[] = {{kLoad, 0, Level::kUnknown},
                                                         {kLoad, kL1dAccess, Level::kL1},
                                                         {kLoad, kL1dAccess | kL1dMiss | kRecentlyFetched, Level::kLfb},
                                                         {kLoad, kL1dAccess | kL1dMiss | kL2dAccess, Level::kL2},
                                                         {kLoad, kL1dMiss | kL2dAccess | kL2dMiss, Level::kL2Miss},
                                                         {kLoad, kL1dMiss | kL2dMiss | kLlcAccess, Level::kL3},
                                                         {kStore, kL1dAccess, Level::kL1},
                                                         {kStore, kL1dAccess | kL2dAccess, Level::kL2},
                                                         {kStore, kL1dAccess | kLlcMiss, Level::kL3Miss}};
  for (const auto& [operation, events, level] : cases)
    EXPECT_EQ(Of(kUnlistedCore, operation, events, 0xE).level, level) << events;
  EXPECT_EQ(Of(kUnlistedCore, kLoad, kL1dMiss).hops, Hops::kUnknown);
}

TEST(ClassifyTest, AStoreHasNoLevelOnACoreWithATable) {
  const Access store = Of(kNeoverseN1, kStore, kL1dAccess | kTlbAccess, 0);
  EXPECT_EQ(std::tuple(store.op, store.level, store.snoop, store.tlb),
            std::tuple(Op::kStore, Level::kUnknown, Snoop::kUnknown, Tlb::kHit));
}

TEST(ClassifyTest, NoSnoopIsKnownOnlyWhereTheCoreCouldReportOne) {
  EXPECT_EQ(Of(kUnlistedCore, kLoad, kL1dAccess).snoop, Snoop::kUnknown);
  EXPECT_EQ(Of(kUnlistedCore, kLoad, kL1dAccess, kNoSource, kSnooped).snoop, Snoop::kNone);
  EXPECT_EQ(Of(kUnlistedCore, kLoad, kSnooped).snoop, Snoop::kHit);
  EXPECT_EQ(Of(kNeoverseV2, kLoad, kSnooped | kModified, 0x9).snoop, Snoop::kHitm);
}

TEST(ClassifyTest, OnlyTheLoadStoreClassTouchesMemory) {
  constexpr uint16_t kSimd = 0x0448, kSve = 0x0948, kCall = 0x084A, kAtomicLoad = 0x1649, kSveStore = 0x2D49;
  for (const uint16_t operation : {kSimd, kSve, kCall}) {
    const Access access = Of(kNeoverseN1, operation, kL1dAccess | kTlbMiss | kBranchMiss, 0);
    EXPECT_EQ(access, (Access{.op = operation == kCall ? Op::kBranch : Op::kOther, .events = kBranchMiss}));
  }
  EXPECT_EQ(Of(kNeoverseN1, kAtomicLoad, 0).op, Op::kLoad);
  EXPECT_EQ(Of(kNeoverseN1, kSveStore, 0).op, Op::kStore);
}

TEST(ClassifyTest, EventsAreNormalized) {
  EXPECT_EQ(Of(kNeoverseV2, kLoad, kPartialPredicate | kEmptyPredicate).events, kEmptyPredicate);
  EXPECT_EQ(Of(kNeoverseV2, kLoad, kPartialPredicate | kAlignment | 0xF000).events, kPartialPredicate | kAlignment);
  EXPECT_EQ(Classify({}, {0, kLoad, kNoSource}).events, kNotRetired);
  EXPECT_EQ(Classify({}, {~0U, kLoad, kNoSource}).events, kUnreported);
  EXPECT_EQ(Of(kNeoverseV2, kLoad, kTlbAccess | kTlbMiss).tlb, Tlb::kMiss);
  EXPECT_EQ(Of(kNeoverseV2, kLoad, 0).tlb, Tlb::kUnknown);
}

TEST(CoreTest, DerivedAndChosenTablesAreMarkedAsAssumed) {
  constexpr uint64_t kCobalt100 = 0x6D0FD490;
  EXPECT_EQ(Core::Of(kNeoverseN1 ^ 0x00F0000F, 0), Core{SourceTable::kNeoverse});
  EXPECT_EQ(Core::Of(kCobalt100, 0), (Core{.table = SourceTable::kNeoverse, .assumed = true}));
  EXPECT_EQ(Core::Of(kUnlistedCore, 0, SourceTableNamed("ampereone")),
            (Core{.table = SourceTable::kAmpereOne, .assumed = true}));
  EXPECT_EQ(Core::Of(kHiSilicon, 0, SourceTable::kNeoverse), Core{SourceTable::kHiSilicon});
}

}  // namespace
}  // namespace memd::spe
