#include "decoders/perf/data_src.h"

#include "base/bits.h"

namespace memd::perf {
namespace {

using namespace data_src;  // NOLINT(google-build-using-namespace): for the ABI's constants.

// Flags of the old level field.
constexpr uint64_t kRemoteRam = 0x100 | 0x200, kNearCache = 0x400, kFarCache = 0x800;

// The first entry that has a bit of the word decides.
template <typename T>
struct Flag {
  uint64_t bits;
  T value;
};

template <typename T, size_t kSize>
T FirstOf(const Flag<T> (&flags)[kSize], uint64_t word) {
  for (const Flag<T>& flag : flags) {
    if ((word & flag.bits) != 0) return flag.value;
  }
  return T{};
}

// These tables give the meaning of each bit or number in a field of perf_mem_data_src.
constexpr Flag<Op> kOps[] = {{kLoadOp, Op::kLoad}, {kStoreOp, Op::kStore}, {kPrefetchOp, Op::kPrefetch}};

// AMD sets L3 together with kNearCache, for a cache of any level.
constexpr Flag<Level> kOldLevels[] = {
    {kNearCache | kFarCache, Level::kCache},
    {0x8, Level::kL1},
    {0x10, Level::kLfb},
    {0x20, Level::kL2},
    {0x40, Level::kL3},
    {0x80 | kRemoteRam, Level::kRam},
    {0x1000, Level::kIo},
    {0x2000, Level::kUncached},
};

constexpr Level kLevels[] = {
    Level::kUnknown,  Level::kL1,  Level::kL2, Level::kL3,    Level::kL4,  Level::kL2Mhb, Level::kMsc,  Level::kL0,
    Level::kUncached, Level::kCxl, Level::kIo, Level::kCache, Level::kLfb, Level::kRam,   Level::kPmem, Level::kUnknown,
};

constexpr Flag<Snoop> kSnoops[] = {
    {kSnoop.Put(0x10), Snoop::kHitm}, {kSnoopExtra.Put(0x2), Snoop::kPeer}, {kSnoopExtra.Put(0x1), Snoop::kFwd},
    {kSnoop.Put(0x4), Snoop::kHit},   {kSnoop.Put(0x8), Snoop::kMiss},      {kSnoop.Put(0x2), Snoop::kNone},
};

constexpr Flag<Blocked> kBlocks[] = {{0x2, Blocked::kData}, {0x4, Blocked::kAddr}};

Level LevelOf(uint64_t data_src) {
  const uint64_t old = kOldLevel.Get(data_src);
  Level level = kLevels[kLevel.Get(data_src)];
  // Intel before Skylake calls one kind of remote DRAM access L3 in the new field.
  if (level == Level::kUnknown || (level == Level::kL3 && (old & kRemoteRam) != 0)) level = FirstOf(kOldLevels, old);
  if ((old & (kHit | kMiss)) != kMiss) return level;
  switch (level) {
    case Level::kL1:
      return Level::kL1Miss;
    case Level::kL2:
      return Level::kL2Miss;
    case Level::kL3:
      return Level::kL3Miss;
    default:
      return Level::kUnknown;
  }
}

Hops HopsOf(uint64_t data_src, Level level, Vendor vendor) {
  const uint64_t hops = kHops.Get(data_src);
  if (hops >= static_cast<uint64_t>(Hops::kCore) && hops <= static_cast<uint64_t>(Hops::kBoard)) {
    return static_cast<Hops>(hops);
  }
  // These use the nearer of the "remote cache" flags for caches of the same node.
  const bool near_is_local = vendor == Vendor::kAmd || vendor == Vendor::kPower || vendor == Vendor::kArm;
  const uint64_t remote_flags = kRemoteRam | kFarCache | (near_is_local ? 0 : kNearCache);
  if (kRemote.Get(data_src) != 0 || (kOldLevel.Get(data_src) & remote_flags) != 0) return Hops::kRemote;
  return IsServing(level) ? Hops::kLocal : Hops::kUnknown;
}

Tlb TlbOf(uint64_t flags) {
  if ((flags & kHit) != 0)
    return (flags & (kFirstTlbLevel | kSecondTlbLevel)) == kSecondTlbLevel ? Tlb::kL2Hit : Tlb::kHit;
  return (flags & kMiss) != 0 ? Tlb::kMiss : Tlb::kUnknown;
}

}  // namespace

Access DecodeDataSource(uint64_t data_src, const Processor& processor) {
  Access access{.op = FirstOf(kOps, kOp.Get(data_src))};
  access.level = LevelOf(data_src);
  access.hops = HopsOf(data_src, access.level, processor.vendor);
  access.snoop = FirstOf(kSnoops, data_src);
  access.tlb = TlbOf(kTlb.Get(data_src));

  // Intel clears the lock field to say "not locked", but AMD leaves it at "not available", as Intel does the block
  // field.
  const bool is_memory = IsMemory(access.op);
  if ((kLock.Get(data_src) & kLocked) != 0) {
    access.locked = Locked::kYes;
  } else if (is_memory &&
             (processor.vendor == Vendor::kAmd || (processor.vendor == Vendor::kIntel && kLock.Get(data_src) == 0))) {
    access.locked = Locked::kNo;
  }
  access.blocked = FirstOf(kBlocks, kBlock.Get(data_src));
  if (access.blocked == Blocked::kUnknown && is_memory && processor.HasSplitLatency()) access.blocked = Blocked::kNo;

  // Before Linux 5.16, POWER reported the L2 and L3 of another core on the same node as a remote cache, with no level.
  access.imprecise_level =
      processor.vendor == Vendor::kPower && (kOldLevel.Get(data_src) & kNearCache) != 0 && kHops.Get(data_src) == 0;
  return access;
}

}  // namespace memd::perf
