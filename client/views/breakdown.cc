#include "client/views/breakdown.h"

#include <algorithm>
#include <iterator>

namespace memd {
namespace {

using Abilities = v1::Abilities;
using Part = Partition::Part;

// In the order of Mix::Part.
constexpr Part kLevels[] = {{"L1", "L1", '1', 0, 6},     {"L2", "L2", '2', 1, 3},    {"L3", "L3", '3', 2, 4},
                            {"PEER", "PEER", 'P', 3, 8}, {"RAM", "RAM", 'M', 4, 10}, {"REMOTE", "REMOTE", 'R', 5, 7},
                            {"ELSE", "ELSE", '?', 6, 0}, {"HITM", "HITM", 0, 0, 2},  {"TLBMISS", "TLBMISS", 0, 0, 9}};
static_assert(std::size(kLevels) == Mix::kPartCount);

enum FootprintPart : uint8_t { kSmall, kMedium, kLarge, kAtomic, kStore, kUnknownOp };
constexpr Part kFootprints[] = {{"<=32K", "small", 's', 0, 7}, {"<=2M", "medium", 'm', 1, 3},
                                {">2M", "large", 'L', 4, 9},   {"ATOMIC", "atomic", 0, 0, 8},
                                {"STORE", "store", 0, 0, 2},   {"UNKNOWN", "unknown", 0, 0, 5}};
// About what a first-level and a second-level cache hold.
constexpr uint64_t kSmallBytes = 32 << 10, kMediumBytes = 2 << 20;

// Named by the values of the key data_kind.
constexpr Part kKinds[] = {{"HEAP", "heap", 'H', 0, 3},
                           {"ANON", "anon", 'A', 1, 4},
                           {"STACK", "stack", 'S', 2, 2},
                           {"SHM", "shm", 'M', 3, 2},
                           {"FILE", "file", 'F', 4, 4}};

constexpr Partition kPartitions[] = {
    {Abilities::COST_LATENCY, "mem,hops,snoop,tlb", "latency", "memory level", "LATENCY", "stores and unknown",
     "Each level's column is a percentage of the row's accesses. The bar divides the row's latency among the levels; "
     "without "
     "colours it shows them as 1, 2, 3, P (peer), M (memory) and R (remote).",
     kLevels},
    {Abilities::COST_CPU_TIME, "op,locked,footprint", "time in loads, stores and the kernel", "footprint", "FOOTPRINT",
     "kernel, or footprint unknown",
     "<=32K, <=2M and >2M divide a row's time by how much data each instruction ranges over. Small footprints hit the "
     "L1 cache unless threads share the line, and large ones miss. Without colours, a bar shows them as s, m and L. "
     "UNKNOWN is time in the kernel, or in code that could not be decoded.",
     kFootprints},
    {Abilities::COST_FAULTS, "data_kind", "page faults", "kind of memory", "FAULTS", "other memory",
     "The bar divides a row's faults by kind of memory; without colours it shows them as H (heap), A (anonymous), S "
     "(stack), M (shared) and F (file).",
     kKinds}};

}  // namespace

std::span<const Partition> Partition::All() { return kPartitions; }

const Partition& Partition::Of(const v1::Source& source) {
  const Partition* const found = std::ranges::find(kPartitions, source.abilities().cost(), &Partition::cost);
  return found == std::end(kPartitions) ? kPartitions[0] : *found;
}

size_t Partition::bar_parts() const { return std::ranges::find(parts, 0, &Part::letter) - parts.begin(); }

void Breakdown::Add(const Partition& partition, const TypedRow& row) {
  mix_.Add(row);
  if (partition.cost == Abilities::COST_LATENCY) return;
  parts_.resize(partition.parts.size());
  if (partition.cost == Abilities::COST_FAULTS) {
    const Part* const kind = std::ranges::find(kKinds, row["data_kind"], &Part::name);
    if (kind != std::end(kKinds)) parts_[kind - std::begin(kKinds)] += row.measures();
    return;
  }
  const Access& access = row.access();
  if (const uint64_t bytes = FootprintBytes(access.footprint); bytes != 0)
    parts_[bytes <= kSmallBytes ? kSmall : (bytes <= kMediumBytes ? kMedium : kLarge)] += row.measures();
  if (access.locked == Locked::kYes) parts_[kAtomic] += row.measures();
  if (access.op == Op::kUnknown) parts_[kUnknownOp] += row.measures();
  if (access.op == Op::kStore) parts_[kStore] += row.measures();
}

Breakdown& Breakdown::operator+=(const Breakdown& other) {
  mix_ += other.mix_;
  parts_.resize(std::max(parts_.size(), other.parts_.size()));
  for (size_t part = 0; part < other.parts_.size(); ++part) parts_[part] += other.parts_[part];
  return *this;
}

std::optional<Estimate> Breakdown::Share(size_t part, const v1::Source& source) const {
  if (Partition::Of(source).cost == Abilities::COST_LATENCY) return mix_.Share(static_cast<Mix::Part>(part), source);
  if (part >= parts_.size()) return std::nullopt;
  Estimate share = parts_[part].AccessShare(total());
  if (Partition::Of(source).cost == Abilities::COST_CPU_TIME && part <= kLarge) {
    // Accesses whose footprint is unknown may belong to any of these parts.
    Measures unknown = total();
    for (const FootprintPart known : {kSmall, kMedium, kLarge, kUnknownOp}) unknown = unknown.Less(parts_[known]);
    share.margin += unknown.AccessShare(total()).value;
  }
  return share;
}

std::vector<double> Breakdown::Costs(const Partition& partition, const Measures& whole) const {
  std::vector<double> costs;
  uint64_t rest = total().CostWithin(whole);
  for (size_t part = 0; part < partition.bar_parts(); ++part) {
    const uint64_t cost = part < parts_.size() ? parts_[part].accesses : mix_.Cycles(static_cast<Mix::Part>(part));
    costs.push_back(static_cast<double>(cost));
    rest -= std::min(rest, cost);
  }
  costs.push_back(static_cast<double>(rest));
  return costs;
}

}  // namespace memd
