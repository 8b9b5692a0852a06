#include "decoders/spe/classify.h"

#include <algorithm>
#include <span>

#include "base/bits.h"

namespace memd::spe {
namespace {

using enum Level;

struct Part {
  uint8_t implementer;
  uint16_t number;
  SourceTable table;
  bool derived = false;  // From a core that is known to use the table.
};

constexpr uint8_t kArm = 0x41;
constexpr Part kParts[] = {
    {kArm, 0xD0C, SourceTable::kNeoverse},        // Neoverse N1
    {kArm, 0xD49, SourceTable::kNeoverse},        // Neoverse N2
    {kArm, 0xD40, SourceTable::kNeoverse},        // Neoverse V1
    {kArm, 0xD4F, SourceTable::kNeoverse},        // Neoverse V2
    {kArm, 0xD84, SourceTable::kNeoverse},        // Neoverse V3
    {kArm, 0xD4B, SourceTable::kNeoverse},        // Cortex-A78C
    {kArm, 0xD4D, SourceTable::kNeoverse},        // Cortex-A715
    {kArm, 0xD81, SourceTable::kNeoverse},        // Cortex-A720
    {kArm, 0xD89, SourceTable::kNeoverse},        // Cortex-A720AE
    {kArm, 0xD87, SourceTable::kNeoverse},        // Cortex-A725
    {kArm, 0xD44, SourceTable::kNeoverse},        // Cortex-X1
    {kArm, 0xD4C, SourceTable::kNeoverse},        // Cortex-X1C
    {kArm, 0xD4E, SourceTable::kNeoverse},        // Cortex-X3
    {kArm, 0xD82, SourceTable::kNeoverse},        // Cortex-X4
    {kArm, 0xD85, SourceTable::kNeoverse},        // Cortex-X925
    {0x4E, 0x010, SourceTable::kNeoverse},        // NVIDIA Olympus
    {0xC0, 0xAC4, SourceTable::kAmpereOne},       // AmpereOne AC04
    {0x48, 0xD06, SourceTable::kHiSilicon},       // HiSilicon HIP12
    {kArm, 0xD83, SourceTable::kNeoverse, true},  // Neoverse V3AE
    {0x6D, 0xD49, SourceTable::kNeoverse, true},  // Azure Cobalt 100
};

// What a code in the data source packet means. Each design of core has codes of its own.
struct Source {
  uint16_t code;
  Level level;
  Snoop snoop;
  bool remote = false;
};

constexpr Source kNeoverseSources[] = {
    {0x0, kL1, Snoop::kNone},
    {0x8, kL2, Snoop::kNone},
    {0x9, kL2, Snoop::kPeer},                    // Another core.
    {0xA, kL3, Snoop::kPeer},                    // This cluster.
    {0xB, kL3, Snoop::kHit},                     // The system cache.
    {0xC, kL3, Snoop::kPeer},                    // Another cluster.
    {0xD, Level::kUnknown, Snoop::kPeer, true},  // Another chip: its caches and its DRAM are not told apart.
    {0xE, kRam, Snoop::kNone},
};

constexpr Source kAmpereOneSources[] = {
    {0x0, kL2, Snoop::kPeer},                    // A cache or device on this chip.
    {0x3, kL3, Snoop::kHit},                     // The system-level cache.
    {0x5, Level::kUnknown, Snoop::kPeer, true},  // Another chip.
    {0x7, kRam, Snoop::kNone},
    {0x8, kL1, Snoop::kNone},
    {0x9, kL2, Snoop::kNone},
};

constexpr Source kHiSiliconSources[] = {
    {0, kL2, Snoop::kPeer},  // Another core.
    {1, kL2, Snoop::kHitm},          {2, kL3, Snoop::kHit},           {3, kL3, Snoop::kHitm},
    {4, kL3, Snoop::kPeer},                                            // Another cluster.
    {5, kL3, Snoop::kHitm},          {6, kCache, Snoop::kPeer, true},  // Another socket.
    {7, kCache, Snoop::kHitm, true}, {8, kRam, Snoop::kNone},         {9, kRam, Snoop::kUnknown, true},
    {13, kIo, Snoop::kNone},         {16, kL2, Snoop::kNone},         {17, kL2, Snoop::kHitm},
    {18, kL1, Snoop::kNone},
};

// In the order of SourceTable.
constexpr std::span<const Source> kSourceTables[] = {{}, kNeoverseSources, kAmpereOneSources, kHiSiliconSources};

// Without a data source, the first rule whose events, under its mask, equal its value gives the level.
struct LevelRule {
  uint32_t mask;
  uint32_t value;
  Level level;
};

constexpr LevelRule Hit(uint32_t access, uint32_t miss, Level level) { return {access | miss, access, level}; }
constexpr LevelRule Has(uint32_t bit, Level level) { return {bit, bit, level}; }

constexpr LevelRule kLoadRules[] = {
    Hit(event::kL1dAccess, event::kL1dMiss, kL1),
    Has(event::kRecentlyFetched, kLfb),
    Hit(event::kL2dAccess, event::kL2dMiss, kL2),
    Hit(event::kLlcAccess, event::kLlcMiss, kL3),
    Has(event::kLlcMiss, kL3Miss),
    Has(event::kL2dMiss, kL2Miss),
    Has(event::kL1dMiss, kL1Miss),
};

constexpr LevelRule kStoreRules[] = {
    Has(event::kLlcMiss, kL3Miss), Has(event::kLlcAccess, kL3),   Has(event::kL2dMiss, kL2Miss),
    Has(event::kL2dAccess, kL2),   Has(event::kL1dMiss, kL1Miss), Has(event::kL1dAccess, kL1),
};

constexpr uint32_t kGeneralEvents = event::kException | event::kNotRetired | event::kNotTaken | event::kBranchMiss |
                                    event::kTransactional | event::kPartialPredicate | event::kEmptyPredicate |
                                    event::kStreamingSve | event::kSharedSme;
constexpr uint32_t kMemoryEvents = event::kL1dAccess | event::kL1dMiss | event::kTlbAccess | event::kTlbMiss |
                                   event::kLlcAccess | event::kLlcMiss | event::kRemoteAccess | event::kAlignment |
                                   event::kL2dAccess | event::kL2dMiss | event::kModified | event::kRecentlyFetched |
                                   event::kSnooped;

Op OpOf(uint64_t operation) {
  constexpr BitField kClass{0, 2};
  constexpr uint64_t kLoadOrStoreClass = 1, kBranchClass = 2;
  constexpr uint64_t kIsStore = Bit(8);
  switch (kClass.Get(operation)) {
    case kLoadOrStoreClass:
      return (operation & kIsStore) != 0 ? Op::kStore : Op::kLoad;
    case kBranchClass:
      return Op::kBranch;
    default:
      return Op::kOther;
  }
}

uint32_t EventsOf(uint64_t payload, Op op) {
  // Because of errata, some cores set cache and TLB events on operations that touch no memory.
  uint32_t events = (payload ^ event::kNotRetired) & (kGeneralEvents | (IsMemory(op) ? kMemoryEvents : 0));
  if ((events & event::kEmptyPredicate) != 0) events &= ~event::kPartialPredicate;
  return events;
}

Level LevelFromEvents(std::span<const LevelRule> rules, uint32_t events) {
  const auto rule = std::ranges::find_if(rules, [&](const LevelRule& r) { return (events & r.mask) == r.value; });
  return rule == rules.end() ? Level::kUnknown : rule->level;
}

Source Locate(Core core, Op op, uint32_t events, uint64_t code) {
  const std::span<const Source> table = kSourceTables[static_cast<size_t>(core.table)];
  // These cores give a source for loads only, and a store's events say little: it completes in a buffer.
  if (op == Op::kStore && !table.empty()) return {0, Level::kUnknown, Snoop::kUnknown};

  Source source = {0, Level::kUnknown, Snoop::kUnknown};
  if (const auto listed = std::ranges::find(table, code, &Source::code); listed != table.end()) {
    source = *listed;
  } else {
    source.level = op == Op::kLoad ? LevelFromEvents(kLoadRules, events) : LevelFromEvents(kStoreRules, events);
  }

  const bool snooped = (events & event::kSnooped) != 0;
  if (snooped && (events & event::kModified) != 0 &&
      (source.snoop == Snoop::kUnknown || source.snoop == Snoop::kPeer)) {
    source.snoop = Snoop::kHitm;
  } else if (source.snoop == Snoop::kUnknown && (snooped || core.reports_snoops)) {
    source.snoop = snooped ? Snoop::kHit : Snoop::kNone;
  }
  return source;
}

}  // namespace

std::optional<SourceTable> SourceTableNamed(absl::string_view name) {
  const auto* found = std::find(std::begin(kSourceTableNames), std::end(kSourceTableNames), name);
  if (found == std::end(kSourceTableNames)) return std::nullopt;
  return static_cast<SourceTable>(found - kSourceTableNames);
}

Core Core::Of(uint64_t midr, uint64_t event_filter, std::optional<SourceTable> chosen) {
  constexpr BitField kImplementer{24, 8};
  constexpr BitField kPartNumber{4, 12};
  const auto* part = std::ranges::find_if(kParts, [&](const Part& p) {
    return p.implementer == kImplementer.Get(midr) && p.number == kPartNumber.Get(midr);
  });
  const bool reports_snoops = (event_filter & event::kSnooped) != 0;
  if (part == std::end(kParts)) return {chosen.value_or(SourceTable::kNone), reports_snoops, chosen.has_value()};
  return {part->derived ? chosen.value_or(part->table) : part->table, reports_snoops, part->derived};
}

Access Classify(Core core, Facts facts) {
  Access access{.op = OpOf(facts.operation)};
  const bool has_events = facts.events != ~uint32_t{0};
  const uint32_t seen = has_events ? EventsOf(facts.events, access.op) : 0;
  if (has_events) access.events = seen;
  if (!IsMemory(access.op)) return access;

  const Source located = Locate(core, access.op, seen, facts.source);
  access.level = located.level;
  access.snoop = located.snoop;
  if (located.remote || (seen & event::kRemoteAccess) != 0) {
    access.hops = Hops::kRemote;
  } else if (IsServing(access.level)) {
    access.hops = Hops::kLocal;
  }
  if ((seen & event::kTlbMiss) != 0) {
    access.tlb = Tlb::kMiss;
  } else if ((seen & event::kTlbAccess) != 0) {
    access.tlb = Tlb::kHit;
  }
  return access;
}

}  // namespace memd::spe
