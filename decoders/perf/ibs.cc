#include "decoders/perf/ibs.h"

#include <algorithm>
#include <span>

#include "base/bits.h"
#include "decoders/perf/data_src.h"

namespace memd::perf::ibs {
namespace {

// Capabilities.
constexpr uint32_t kHasBranchTarget = Bit(5), kZen4 = Bit(11), kHasTlbPageSize = Bit(19);
// IBS_OP_DATA.
constexpr BitField kCompletionToRetire{0, 16}, kTagToRetire{16, 16};
constexpr uint64_t kTaken = Bit(35), kMispredicted = Bit(36), kBranch = Bit(37);
// IBS_OP_DATA2. The high bits of the source are there from Zen 4 on.
constexpr BitField kSourceLow{0, 3}, kSourceHigh{6, 2};
constexpr uint64_t kOtherNode = Bit(4), kLineWasClean = Bit(5);
// IBS_OP_DATA3.
constexpr uint64_t kLoad = Bit(0), kStore = Bit(1), kL1TlbMiss = Bit(2), kL2TlbMiss = Bit(3), kL1Hit2M = Bit(4),
                   kL1Hit1G = Bit(5), kL2Hit2M = Bit(6), kL1dMiss = Bit(7), kMisaligned = Bit(8), kUncached = Bit(14),
                   kLocked = Bit(15), kJoinedMiss = Bit(16), kHasLinearAddress = Bit(17), kHasPhysicalAddress = Bit(18),
                   kL2Hit1G = Bit(19), kL2Miss = Bit(20), kPrefetch = Bit(21);
constexpr BitField kMissCycles{32, 16}, kRefillCycles{48, 16};

struct Registers {
  uint32_t capabilities;
  uint64_t data, data2, data3, linear_address, physical_address;
};

Registers ReadRegisters(ByteReader& in) {
  const uint32_t capabilities = in.U32();
  in.Take(2, 8);  // Control, and the instruction's address.
  return {capabilities, in.U64(), in.U64(), in.U64(), in.U64(), in.U64()};
}

// Erratum 1293 of Zen 3 servers: for these operations, the L2 miss bit and IBS_OP_DATA2 are not to be trusted.
bool HasErratum1293(uint64_t data3, const Processor& processor) {
  return processor.family == kZen3Family && processor.model <= kLastZen3ServerModel &&
         (data3 & (kPrefetch | kJoinedMiss)) != 0;
}

constexpr uint64_t kNotAvailable = 0x1;  // In the TLB and lock fields of perf_mem_data_src.

// The bits of perf_mem_data_src that say where the data came from.
namespace place {
constexpr uint64_t Hit(uint64_t old_level, uint64_t level) {
  return data_src::kOldLevel.Put(old_level | data_src::kHit) | data_src::kLevel.Put(level);
}
constexpr uint64_t kSameNode = data_src::kRemote.Put(1) | data_src::kHops.Put(Hops::kCore);
constexpr uint64_t kOtherNode = data_src::kRemote.Put(1) | data_src::kHops.Put(Hops::kNode);
constexpr uint64_t kL1 = Hit(0x8, 1), kFillBuffer = Hit(0x10, 12), kL2 = Hit(0x20, 2), kL3 = Hit(0x40, 3),
                   kRam = Hit(0x80, 13), kIo = Hit(0x1000, 10), kUncached = Hit(0x2000, 8);
constexpr uint64_t kRemoteRam = Hit(0x100, 13) | kOtherNode, kNearCache = Hit(0x400, 11) | kSameNode,
                   kFarCache = Hit(0x800, 11) | kOtherNode;
// Before Zen 4 the hardware does not tell the core's L3 from another cache of the node.
constexpr uint64_t kL3OrNearCache = Hit(0x40 | 0x400, 11) | data_src::kHops.Put(Hops::kCore);
constexpr uint64_t kPmem = data_src::kLevel.Put(14), kCxl = data_src::kLevel.Put(9);
constexpr uint64_t kUnknown = data_src::kOldLevel.Put(1) | data_src::kLevel.Put(15);
}  // namespace place

// What a source code of IBS_OP_DATA2 means.
struct SourceCode {
  uint64_t code;
  uint64_t place;
  uint64_t place_on_other_node = place;
  bool tells_if_modified = false;
};
constexpr uint64_t kIoCode = 7;
constexpr SourceCode kSourceCodes[] = {{2, place::kL3OrNearCache, place::kL3OrNearCache, true},
                                       {3, place::kRam, place::kRemoteRam},
                                       {4, place::kFarCache},
                                       {kIoCode, place::kIo}};
constexpr SourceCode kZen4SourceCodes[] = {{1, place::kL3, place::kL3, true},
                                           {2, place::kNearCache, place::kNearCache, true},
                                           {3, place::kRam, place::kRemoteRam},
                                           {5, place::kFarCache, place::kFarCache, true},
                                           {6, place::kPmem, place::kPmem | place::kOtherNode},
                                           {kIoCode, place::kIo},
                                           {8, place::kCxl, place::kCxl | place::kOtherNode}};

// The level and snoop fields.
uint64_t OriginOf(const Registers& registers, const Processor& processor) {
  constexpr uint64_t kNoSnoop = data_src::kSnoop.Put(0x1), kHitm = data_src::kSnoop.Put(0x10);
  const uint64_t data3 = registers.data3;
  const bool has_erratum = HasErratum1293(data3, processor);
  const bool is_zen4 = (registers.capabilities & kZen4) != 0;
  const uint64_t data2 = has_erratum ? 0 : registers.data2;
  const uint64_t code = kSourceLow.Get(data2) | (is_zen4 ? kSourceHigh.Get(data2) << kSourceLow.bits : 0);

  // For an uncached access, the bits about misses mean nothing.
  const bool is_uncached = (data3 & kUncached) != 0 && code != kIoCode;
  if (!is_uncached && (data3 & kL1dMiss) == 0) return place::kL1 | kNoSnoop;
  if (!is_uncached && (data3 & kL2Miss) == 0 && !has_erratum) return place::kL2 | kNoSnoop;

  uint64_t place = (data3 & kJoinedMiss) != 0 ? place::kFillBuffer : place::kUnknown;
  bool is_hitm = false;
  for (const SourceCode& source : is_zen4 ? std::span<const SourceCode>(kZen4SourceCodes) : kSourceCodes) {
    if (source.code != code || (data3 & kLoad) == 0) continue;  // Only a load has a source.
    place = (data2 & kOtherNode) != 0 ? source.place_on_other_node : source.place;
    is_hitm = source.tells_if_modified && (data2 & kLineWasClean) == 0 && processor.ReportsHitm();
  }
  return (is_uncached ? place::kUncached : place) | (is_hitm ? kHitm : kNoSnoop);
}

uint64_t TlbOf(const Registers& registers) {
  const uint64_t needed =
      kHasLinearAddress | ((registers.capabilities & kHasTlbPageSize) != 0 ? kHasPhysicalAddress : 0);
  if ((registers.data3 & needed) != needed) return kNotAvailable;
  if ((registers.data3 & kL1TlbMiss) == 0) return data_src::kFirstTlbLevel | data_src::kHit;
  return data_src::kSecondTlbLevel | ((registers.data3 & kL2TlbMiss) == 0 ? data_src::kHit : data_src::kMiss);
}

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
  details.events |= event::kL1dAccess;
  set_if((data3 & kL1dMiss) != 0, event::kL1dMiss);
  set_if((data3 & kL2Miss) != 0 && !HasErratum1293(data3, processor), event::kL2dMiss);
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
  const Registers registers = ReadRegisters(in);
  if (!in.ok()) return std::nullopt;
  const uint32_t capabilities = registers.capabilities;
  const uint64_t data = registers.data;
  const uint64_t data3 = registers.data3;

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

void FillMissingFields(const Attr& attr, std::endian order, const Processor& processor, SampleFields& fields) {
  using data_src::kLoadOp, data_src::kStoreOp;
  if (fields.data_src != kUnknown && (data_src::kOp.Get(fields.data_src) & (kLoadOp | kStoreOp)) != 0) return;
  ByteReader in(fields.raw, order);
  const Registers registers = ReadRegisters(in);
  const auto has = [&](uint64_t bits) { return (registers.data3 & bits) != 0; };
  if (!in.ok() || !has(kLoad | kStore)) return;

  fields.data_src = data_src::kOp.Put(has(kLoad) ? kLoadOp : kStoreOp) | OriginOf(registers, processor) |
                    data_src::kTlb.Put(TlbOf(registers)) |
                    data_src::kLock.Put(has(kLocked) ? data_src::kLocked : kNotAvailable);
  if (has(kLoad) && has(kL1dMiss)) fields.weight = kMissCycles.Get(registers.data3);
  if (has(kHasLinearAddress)) fields.address = registers.linear_address;
  // The registers have it even if the user asked for no physical addresses.
  if (has(kHasPhysicalAddress) && attr.Samples(sample::kPhysAddr)) fields.physical = registers.physical_address;
}

}  // namespace memd::perf::ibs
