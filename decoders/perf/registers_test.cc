// POWER's SIER and AMD's IBS registers.

#include <gtest/gtest.h>

#include "decoders/perf/ibs.h"
#include "decoders/perf/power.h"
#include "test/fixtures/perf_records.h"

namespace memd::perf {
namespace {

constexpr uint64_t kLoad = 1 << 15, kBranch = 3 << 15, kFixed = 5 << 15, kDerat = Bit(7), kMispredicted = Bit(10);

power::Registers Sier(uint64_t bits, uint32_t generation, uint64_t mmcra = 1) {
  return {bits | Bit(22), mmcra, generation};
}

std::pair<Stage, HazardReason> HazardOf(uint64_t bits, uint32_t generation) {
  const Hazard hazard = power::DecodeHazard(Sier(bits, generation));
  return {hazard.hazard_stage, hazard.hazard_reason};
}

TEST(PowerTest, TrustsOnlyAMarkedInstruction) {
  EXPECT_TRUE(Sier(kLoad, 9).valid());
  EXPECT_TRUE(Sier(kLoad, 9, kUnknown).valid());
  EXPECT_FALSE(Sier(kLoad, 9, 0).valid());
  EXPECT_FALSE((power::Registers{kLoad, 1, 9}.valid()));
  EXPECT_FALSE((power::Registers{kUnknown, 1, 9}.valid()));
}

TEST(PowerTest, ALoadIsADeratMissOnlyIfItsBitSaysSo) {
  EXPECT_EQ(HazardOf(kLoad, 9), std::pair(Stage::kNone, HazardReason::kNone));
  EXPECT_EQ(HazardOf(kLoad | kDerat, 9), std::pair(Stage::kLsu, HazardReason::kDeratMiss));
  EXPECT_EQ(HazardOf(kFixed | kDerat, 9), std::pair(Stage::kNone, HazardReason::kNone));
}

TEST(PowerTest, RejectsAreForPower8Alone) {
  EXPECT_EQ(HazardOf(kLoad, 8), std::pair(Stage::kNone, HazardReason::kNone));
  EXPECT_EQ(HazardOf(kLoad | kDerat, 8), std::pair(Stage::kLsu, HazardReason::kEratMiss));
  EXPECT_EQ(HazardOf(kLoad | 2 << 27, 8), std::pair(Stage::kLsu, HazardReason::kLoadHitStore));
  EXPECT_EQ(HazardOf(kLoad | 1 << 27 | kDerat, 8), std::pair(Stage::kLsu, HazardReason::kLmqFullDeratMiss));
  EXPECT_EQ(HazardOf(kFixed | Bit(30), 8), std::pair(Stage::kIsu, HazardReason::kResourceCollision));
  EXPECT_EQ(HazardOf(kFixed | Bit(31), 8), std::pair(Stage::kIsu, HazardReason::kSourceUnavailable));
  EXPECT_EQ(HazardOf(kFixed | Bit(31) | 2 << 27, 9), std::pair(Stage::kNone, HazardReason::kNone));
}

TEST(PowerTest, NamesMispredicts) {
  EXPECT_EQ(HazardOf(kBranch | kMispredicted | 1 << 8, 9), std::pair(Stage::kBru, HazardReason::kDirectionMispredict));
  EXPECT_EQ(HazardOf(kBranch | kMispredicted | 2 << 8, 9), std::pair(Stage::kBru, HazardReason::kTargetMispredict));
  EXPECT_EQ(HazardOf(kBranch | kMispredicted, 9), std::pair(Stage::kBru, HazardReason::kUnknown));
}

TEST(PowerTest, StallsAreUnknownFromPower10On) {
  EXPECT_EQ(power::DecodeHazard(Sier(kFixed | 4 << 12 | 1ULL << 57, 9)),
            (Hazard{InstructionType::kFixed, FetchSource::kL3Miss, Stage::kNone, HazardReason::kNone, Stage::kOther,
                    StallReason::kNotNextToComplete}));
  EXPECT_EQ(power::DecodeHazard(Sier(kLoad | 6ULL << 57, 9)).stall_reason, StallReason::kStoreForward);
  EXPECT_EQ(power::DecodeHazard(Sier(kLoad | 6ULL << 57, 10)).stall_reason, StallReason::kUnknown);
  EXPECT_EQ(power::DecodeHazard(Sier(7 << 15, 10, 1 | 7 << 4)).type, InstructionType::kStore);
  EXPECT_EQ(power::DecodeHazard(Sier(7 << 15 | 7 << 12, 9, 1 | 7 << 4)).type, InstructionType::kUnknown);
}

TEST(PowerTest, CorrectsWhatAnOldKernelCalledARemoteCache) {
  const Access old{.op = Op::kLoad, .level = Level::kCache, .hops = Hops::kLocal, .imprecise_level = true};
  const uint64_t neighbour = kLoad | 5 << 1 | 5ULL << 53;
  EXPECT_EQ(power::Refine(old, Sier(neighbour, 9)), (Access{Op::kLoad, Level::kL3, Hops::kCore, Snoop::kHitm}));
  EXPECT_EQ(power::Refine(old, Sier(neighbour, 10)), (Access{Op::kLoad, Level::kL2, Hops::kCore, Snoop::kHitm}));
  EXPECT_EQ(power::Refine({}, Sier(kBranch, 9)).op, Op::kBranch);
}

TEST(PowerTest, CorrectsTheMemoryThatAnOldKernelReadWithPower9sTable) {
  const Access old{Op::kLoad, Level::kRam, Hops::kRemote, Snoop::kHit};
  const auto refined = [&](uint64_t detail, uint32_t generation) {
    const Access access = power::Refine(old, Sier(kLoad | 4 << 1 | detail << 53, generation));
    return std::pair(access.level, access.hops);
  };
  EXPECT_EQ(refined(2, 10), std::pair(Level::kPmem, Hops::kLocal));
  EXPECT_EQ(refined(4, 10), std::pair(Level::kRam, Hops::kSocket));
  EXPECT_EQ(refined(6, 10), std::pair(Level::kRam, Hops::kBoard));
  EXPECT_EQ(refined(7, 10), std::pair(Level::kPmem, Hops::kRemote));
  EXPECT_EQ(refined(2, 9), std::pair(Level::kRam, Hops::kRemote));
}

TEST(PowerTest, IgnoresTheDataSourceOfWhatIsNoLoadOrStore) {
  const Access uninitialized{Op::kLoad, Level::kRam, Hops::kRemote, Snoop::kHitm};
  EXPECT_EQ(power::Refine(uninitialized, Sier(0, 9)), Access{});
  EXPECT_EQ(power::Refine(uninitialized, Sier(kBranch, 10)), Access{Op::kBranch});
  EXPECT_EQ(power::Refine(uninitialized, Sier(7 << 15, 9)), Access{});
  EXPECT_EQ(power::Refine(uninitialized, Sier(7 << 15, 10)), uninitialized);
}

ibs::Details Ibs(const char* cpu_id, uint32_t capabilities, uint64_t data, uint64_t data3) {
  const std::string raw = fixtures::IbsRegisters(capabilities, data, data3, 0x1234);
  return ibs::Decode(BytesOf(raw), std::endian::little, Processor::Parse("x86_64", cpu_id)).value();
}

constexpr const char* kZen3 = "AuthenticAMD,25,1,1";
constexpr const char* kZen5 = "AuthenticAMD,26,2,1";

TEST(IbsTest, SplitsALoadsTime) {
  const ibs::Details load = Ibs(kZen3, 0, 300 << 16 | 20, 40ULL << 48 | 250ULL << 32 | Bit(17) | Bit(8) | Bit(7) | 0xD);
  EXPECT_EQ(load.op, Op::kLoad);
  EXPECT_EQ(std::tuple(load.issue_cycles, load.translation_cycles, load.retire_cycles), std::tuple(30, 40, 20));
  EXPECT_EQ(load.events, event::kL1dAccess | event::kL1dMiss | event::kAlignment | event::kTlbAccess | event::kTlbMiss);
  EXPECT_EQ(load.page_bytes, kUnknown);
}

TEST(IbsTest, TellsBranchesPrefetchesAndPageSizes) {
  const ibs::Details branch = Ibs(kZen3, Bit(5), Bit(37) | Bit(36) | Bit(35), 0);
  EXPECT_EQ(std::tuple(branch.op, branch.events, branch.target), std::tuple(Op::kBranch, event::kBranchMiss, 0x1234));
  EXPECT_EQ(Ibs(kZen3, 0, 0, Bit(21) | 1).op, Op::kPrefetch);
  EXPECT_EQ(Ibs(kZen3, 0, 0, Bit(17) | Bit(6) | Bit(2) | 2).page_bytes, Bit(21));
  EXPECT_EQ(Ibs(kZen5, Bit(11), 0, Bit(18) | Bit(5) | 0xD).page_bytes, Bit(30));
}

TEST(IbsTest, IgnoresBitsThatAreNotValid) {
  constexpr uint64_t kJoinedL2Miss = Bit(20) | Bit(16) | 1;
  EXPECT_EQ(Ibs(kZen3, 0, 0, kJoinedL2Miss).events & event::kL2dMiss, 0);
  EXPECT_NE(Ibs(kZen5, 0, 0, kJoinedL2Miss).events & event::kL2dMiss, 0);
  EXPECT_EQ(Ibs(kZen5, Bit(11), 0, 40ULL << 48 | Bit(17) | 1).translation_cycles, kUnknown);
  EXPECT_FALSE(ibs::Decode(BytesOf("short"), std::endian::little, {}));
}

}  // namespace
}  // namespace memd::perf
