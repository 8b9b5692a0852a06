// What a sampled operation was and how memory served it, in terms common to all hardware.

#pragma once

#include <cstdint>

#include "base/bits.h"

namespace memd {

enum class Op : uint8_t {
  kOther,
  kBranch,
  kLoad,
  kStore,
  kPrefetch,
  kFault,
  kUnknown,  // A timer sample whose instruction is not known, as in the kernel.
  kWatch,    // A write that a watchpoint caught. It is evidence of sharing, and no sample of the program's time.
};

// Whether it is, or may be, a memory access.
constexpr bool IsMemory(Op op) { return op >= Op::kLoad && op != Op::kWatch; }

enum class Level : uint8_t {
  kUnknown,
  kL0,
  kL1,
  kLfb,
  kL2,
  kL2Mhb,
  kL3,
  kL4,
  kMsc,
  kCache,
  kRam,
  kPmem,
  kCxl,
  kIo,
  kUncached,
  // Only the miss is known.
  kL1Miss,
  kL2Miss,
  kL3Miss,
};

// Whether `level` says where the data came from.
constexpr bool IsServing(Level level) { return level != Level::kUnknown && level < Level::kL1Miss; }

enum class Hops : uint8_t { kUnknown, kCore, kNode, kSocket, kBoard, kLocal, kRemote };
enum class Snoop : uint8_t { kUnknown, kHitm, kPeer, kFwd, kHit, kMiss, kNone };
enum class Tlb : uint8_t { kUnknown, kHit, kL2Hit, kMiss };
enum class Locked : uint8_t { kUnknown, kNo, kYes };
enum class Blocked : uint8_t { kUnknown, kNo, kData, kAddr };

// Whose address space the instruction pointer is in. A source that cannot tell says kUser; the address then decides.
enum class Mode : uint8_t { kUser, kKernel, kGuest };

// Things that happened to the operation, at Arm SPE's bit positions.
namespace event {
inline constexpr uint32_t kException = Bit(0);
inline constexpr uint32_t kNotRetired = Bit(1);  // The inverse of SPE's bit.
inline constexpr uint32_t kL1dAccess = Bit(2);
inline constexpr uint32_t kL1dMiss = Bit(3);
inline constexpr uint32_t kTlbAccess = Bit(4);
inline constexpr uint32_t kTlbMiss = Bit(5);
inline constexpr uint32_t kNotTaken = Bit(6);
inline constexpr uint32_t kBranchMiss = Bit(7);
inline constexpr uint32_t kLlcAccess = Bit(8);
inline constexpr uint32_t kLlcMiss = Bit(9);
inline constexpr uint32_t kRemoteAccess = Bit(10);
inline constexpr uint32_t kAlignment = Bit(11);
inline constexpr uint32_t kTransactional = Bit(16);
inline constexpr uint32_t kPartialPredicate = Bit(17);  // Never together with kEmptyPredicate.
inline constexpr uint32_t kEmptyPredicate = Bit(18);
inline constexpr uint32_t kL2dAccess = Bit(19);
inline constexpr uint32_t kL2dMiss = Bit(20);
inline constexpr uint32_t kModified = Bit(21);
inline constexpr uint32_t kRecentlyFetched = Bit(22);
inline constexpr uint32_t kSnooped = Bit(23);
inline constexpr uint32_t kStreamingSve = Bit(24);
inline constexpr uint32_t kSharedSme = Bit(25);

// In place of all the above, from a source that has no such events.
inline constexpr uint32_t kUnreported = LowBits(26);
}  // namespace event

// The size of the data that an instruction ranges over: 0 if unknown, and else N for up to 8^(N + 1) bytes.
using Footprint = uint8_t;
inline constexpr Footprint kLargestFootprint = 10;
constexpr uint64_t FootprintBytes(Footprint footprint) { return footprint == 0 ? 0 : Bit(3 * (footprint + 1)); }

struct Access {
  Op op = Op::kOther;
  Level level = Level::kUnknown;
  Hops hops = Hops::kUnknown;
  Snoop snoop = Snoop::kUnknown;
  Tlb tlb = Tlb::kUnknown;
  Locked locked = Locked::kUnknown;
  Blocked blocked = Blocked::kUnknown;
  uint32_t events = event::kUnreported;
  Mode mode = Mode::kUser;
  bool imprecise_level = false;  // See Ledger.imprecise_level.
  Footprint footprint = 0;
  bool is_concurrent = false;  // On a timer: another thread was on the same line at the time, on another CPU.

  // Where each member lies in the word that Pack() returns.
  static constexpr BitField kOp{0, 3}, kLevel{3, 5}, kHops{8, 3}, kSnoop{11, 3}, kTlb{14, 2}, kLocked{16, 2},
      kBlocked{18, 2}, kEvents{20, 26}, kMode{46, 2}, kImpreciseLevel{48, 1}, kFootprint{49, 4}, kConcurrent{53, 1};

  constexpr uint64_t Pack() const {
    return kOp.Put(op) | kLevel.Put(level) | kHops.Put(hops) | kSnoop.Put(snoop) | kTlb.Put(tlb) | kLocked.Put(locked) |
           kBlocked.Put(blocked) | kEvents.Put(events) | kMode.Put(mode) | kImpreciseLevel.Put(imprecise_level) |
           kFootprint.Put(footprint) | kConcurrent.Put(is_concurrent);
  }

  static constexpr Access Unpack(uint64_t word) {
    return {static_cast<Op>(kOp.Get(word)),
            static_cast<Level>(kLevel.Get(word)),
            static_cast<Hops>(kHops.Get(word)),
            static_cast<Snoop>(kSnoop.Get(word)),
            static_cast<Tlb>(kTlb.Get(word)),
            static_cast<Locked>(kLocked.Get(word)),
            static_cast<Blocked>(kBlocked.Get(word)),
            static_cast<uint32_t>(kEvents.Get(word)),
            static_cast<Mode>(kMode.Get(word)),
            kImpreciseLevel.Get(word) != 0,
            static_cast<Footprint>(kFootprint.Get(word)),
            kConcurrent.Get(word) != 0};
  }

  // Another core of this chip served it. Neoverse's "other chip" may be plain memory, and so does not count.
  constexpr bool IsContended() const {
    return op == Op::kLoad &&
           (snoop == Snoop::kHitm || (snoop == Snoop::kPeer && (hops == Hops::kLocal || hops == Hops::kCore)));
  }
  // The load of an atomic update is all that Intel and AMD report of it.
  constexpr bool Writes() const { return op == Op::kStore || op == Op::kWatch || locked == Locked::kYes; }

  bool operator==(const Access&) const = default;
};

}  // namespace memd
