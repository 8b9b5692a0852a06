#include "decoders/perf/ibs.h"

#include <algorithm>

#include "base/bits.h"

namespace memd::perf::ibs {
namespace {

// Capabilities.
constexpr uint32_t kHasBranchTarget = Bit(5), kZen4 = Bit(11);
// IBS_OP_DATA.
constexpr BitField kCompletionToRetire{0, 16}, kTagToRetire{16, 16};
constexpr uint64_t kTaken = Bit(35), kMispredicted = Bit(36), kBranch = Bit(37);
// IBS_OP_DATA3.
constexpr uint64_t kLoad = Bit(0), kStore = Bit(1), kL1TlbMiss = Bit(2), kL2TlbMiss = Bit(3), kL1Hit2M = Bit(4),
                   kL1Hit1G = Bit(5), kL2Hit2M = Bit(6), kL1dMiss = Bit(7), kMisaligned = Bit(8), kJoinedMiss = Bit(16),
                   kHasLinearAddress = Bit(17), kHasPhysicalAddress = Bit(18), kL2Hit1G = Bit(19), kL2Miss = Bit(20),
                   kPrefetch = Bit(21);
constexpr BitField kMissCycles{32, 16}, kRefillCycles{48, 16};

Op OpOf(uint64_t data, uint64_t data3) {
  if ((data3 & kPrefetch) != 0) return Op::kPrefetch;
  if ((data3 & (kLoad | kStore)) != 0) return (data3 & kLoad) != 0 ? Op::kLoad : Op::kStore;
  return (data & kBranch) != 0 ? Op::kBranch : Op::kOther;
}

// From Zen 5 on, the first level's two bits give the size whether or not it hit; before, only the level that hit says.
uint64_t PageBytes(uint64_t data3, const Processor& processor) {
  constexpr uint64_t k4KiB = Bit(12), k2MiB = Bit(21), k1GiB = Bit(30);
  const bool always_sized = processor.family >= kZen5Family;
  if (!always_sized && (data3 & kL2TlbMiss) != 0) return kUnknown;
  const bool second_level = !always_sized && (data3 & kL1TlbMiss) != 0;
  if ((data3 & (second_level ? kL2Hit1G : kL1Hit1G)) != 0) return k1GiB;
  return (data3 & (second_level ? kL2Hit2M : kL1Hit2M)) != 0 ? k2MiB : k4KiB;
}

void AddMemoryDetails(uint64_t data3, uint32_t capabilities, const Processor& processor, Details& details) {
  const auto set_if = [&](bool condition, uint32_t events) { details.events |= condition ? events : 0; };
  // Erratum 1293.
  const bool l2_is_unreliable = processor.family == kZen3Family && processor.model <= kLastZen3ServerModel &&
                                (data3 & (kPrefetch | kJoinedMiss)) != 0;
  details.events |= event::kL1dAccess;
  set_if((data3 & kL1dMiss) != 0, event::kL1dMiss);
  set_if((data3 & kL2Miss) != 0 && !l2_is_unreliable, event::kL2dMiss);
  set_if((data3 & kJoinedMiss) != 0, event::kRecentlyFetched);
  set_if((data3 & kMisaligned) != 0, event::kAlignment);

  const uint64_t tlb_is_valid = (capabilities & kZen4) != 0 ? kHasPhysicalAddress : kHasLinearAddress;
  if ((data3 & tlb_is_valid) == 0) return;
  details.events |= event::kTlbAccess;
  set_if((data3 & kL1TlbMiss) != 0 && (data3 & kL2TlbMiss) != 0, event::kTlbMiss);
  details.translation_cycles = kRefillCycles.Get(data3);
  details.page_bytes = PageBytes(data3, processor);
}

}  // namespace

std::optional<Details> Decode(Bytes raw, std::endian order, const Processor& processor) {
  ByteReader in(raw, order);
  const uint32_t capabilities = in.U32();
  in.Take(2, 8);  // Control, and the instruction's address.
  const uint64_t data = in.U64();
  in.U64();  // The source, which data_src has.
  const uint64_t data3 = in.U64();
  in.Take(2, 8);  // The data's addresses.
  if (!in.ok()) return std::nullopt;

  Details details{.op = OpOf(data, data3), .retire_cycles = kCompletionToRetire.Get(data)};
  if (IsMemory(details.op)) AddMemoryDetails(data3, capabilities, processor, details);
  if ((data & kBranch) != 0) {
    if ((data & kMispredicted) != 0) details.events |= event::kBranchMiss;
    if ((data & kTaken) == 0) details.events |= event::kNotTaken;
    if (const uint64_t target = in.U64(); (capabilities & kHasBranchTarget) != 0 && target != 0)
      details.target = target;
  }
  const bool load_missed = details.op == Op::kLoad && (data3 & kL1dMiss) != 0;
  const uint64_t accounted = details.retire_cycles + (load_missed ? kMissCycles.Get(data3) : 0);
  details.issue_cycles = kTagToRetire.Get(data) - std::min(kTagToRetire.Get(data), accounted);
  return details;
}

}  // namespace memd::perf::ibs
