#include "decoders/perf/ibs.h"

#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "decoders/perf/data_src.h"

namespace memd::perf {
namespace {

constexpr uint64_t kNoDataSource = 0x1E05080021, kAddress = 0x7000, kPhysical = 0x9000, kMissCycles = 200;
constexpr uint32_t kZen4 = Bit(11), kZen5 = kZen4 | Bit(19);

// What a kernel before Linux 6.1 gives for these registers, after FillMissingFields().
SampleFields Fill(const Processor& processor, uint32_t capabilities, uint64_t data2, uint64_t data3,
                  uint64_t sample_type = sample::kPhysAddr, uint64_t data_src = kNoDataSource) {
  const std::array<uint64_t, 7> registers = {0, 0, 0, data2, data3 | kMissCycles << 32, kAddress, kPhysical};
  std::array<uint8_t, sizeof(capabilities) + sizeof(registers)> raw;
  std::memcpy(raw.data(), &capabilities, sizeof(capabilities));
  std::memcpy(raw.data() + sizeof(capabilities), registers.data(), sizeof(registers));
  SampleFields fields{};
  fields.data_src = data_src;
  fields.raw = raw;
  ibs::FillMissingFields({.sample_type = sample_type}, std::endian::native, processor, fields);
  fields.raw = {};
  return fields;
}

// Every word that has no bits but these, counting upward.
std::vector<uint64_t> Combinations(uint64_t mask) {
  std::vector<uint64_t> words = {0};
  while (words.back() != mask) words.push_back((words.back() - mask) & mask);
  return words;
}

// The hashes are those of what perf_ibs_parse_ld_st_data() of Linux 7.2 gives for the same 524,288 inputs: all
// combinations of the bits that it reads.
TEST(IbsTest, RawRegistersGiveWhatTheKernelWouldForEveryCombination) {
  const std::tuple<uint32_t, uint32_t, uint32_t, uint64_t> processors[] = {
      {0x17, 0x31, 0, 0xBD2DD2CF3077D31E},  // Zen 2.
      {0x19, 0x01, 0, 0x1425D20054D992BD},  // A Zen 3 server.
      {0x19, 0x21, 0, 0x26DDCBB28D2EEBEC},  // A Zen 3 desktop.
      {0x19, 0x11, kZen4, 0x0405020559F81DF1},
      {0x1A, 0x02, kZen5, 0x749D997BC7B20DD7}};
  const std::vector<uint64_t> all_data2 = Combinations(0xF7);
  for (const auto& [family, model, capabilities, expected] : processors) {
    uint64_t hash = 0;
    for (const uint64_t data3 : Combinations(0x37C08F)) {
      for (const uint64_t data2 : all_data2) {
        const SampleFields fields = Fill({Vendor::kAmd, family, model}, capabilities, data2, data3);
        for (const uint64_t word : {fields.data_src, fields.weight, fields.address, fields.physical}) {
          hash = (hash ^ word) * 0x9E3779B97F4A7C15;
          hash ^= hash >> 29;
        }
      }
    }
    EXPECT_EQ(hash, expected) << "family " << family << ", model " << model;
  }
}

constexpr Processor kGenoa = {Vendor::kAmd, 0x19, 0x11};
constexpr uint64_t kLoadThatMissedL2 = Bit(0) | Bit(7) | Bit(17) | Bit(18) | Bit(20);

TEST(IbsTest, AModifiedLineInAFarCacheIsAHitmOnAnotherNode) {
  const SampleFields fields = Fill(kGenoa, kZen4, 5, kLoadThatMissedL2);
  const Access access = DecodeDataSource(fields.data_src, kGenoa);
  EXPECT_EQ(std::tuple(access.op, access.level, access.hops, access.snoop, access.tlb),
            std::tuple(Op::kLoad, Level::kCache, Hops::kNode, Snoop::kHitm, Tlb::kHit));
  EXPECT_EQ(std::tuple(fields.weight, fields.address, fields.physical), std::tuple(kMissCycles, kAddress, kPhysical));
}

TEST(IbsTest, KeepsWhatTheKernelFilledAndGivesNoPhysicalAddressUnasked) {
  constexpr uint64_t kKernelsOwn = 0x1A51081042;
  EXPECT_EQ(Fill(kGenoa, kZen4, 5, kLoadThatMissedL2, 0, kKernelsOwn).data_src, kKernelsOwn);
  EXPECT_EQ(Fill(kGenoa, kZen4, 5, kLoadThatMissedL2, 0).physical, 0);
}

}  // namespace
}  // namespace memd::perf
