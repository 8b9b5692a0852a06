#include "profile/explain/activity.h"

#include <algorithm>
#include <vector>

#include "profile/analysis/cpu_time.h"
#include "profile/analysis/locality.h"

namespace memd {
namespace {

// The largest second-level caches. The next class of footprint is up to 16 MiB.
constexpr uint64_t kCoreCacheBytes = 2 << 20;

}  // namespace

bool MissesCaches(const TypedRow& row) {
  return FootprintBytes(row.access().footprint) > kCoreCacheBytes || (IsFromMemory(row) && !row.access().IsContended());
}

v1::QueryRequest KeptToMisses(v1::QueryRequest query, const v1::Abilities& abilities) {
  const absl::string_view key = abilities.footprints() ? "footprint" : "mem";
  const auto chooses_values = [&](const v1::Filter& filter) { return filter.key() == key && !filter.has_exclude(); };
  if (std::ranges::any_of(query.filters(), chooses_values)) return query;
  if (!abilities.footprints()) {
    // Neoverse gives no level for a load from another chip.
    const std::vector<std::string> levels = {"RAM", "CXL", "PMEM", "L3-miss", std::string(kUnknownText)};
    return NarrowedTo(std::move(query), key, levels);
  }
  std::vector<std::string> footprints;
  for (Footprint each = 1; each <= kLargestFootprint; ++each) {
    if (FootprintBytes(each) > kCoreCacheBytes) KeyNamed(key)->Print(each, footprints.emplace_back());
  }
  return NarrowedTo(std::move(query), key, footprints);
}

v1::QueryRequest Activity::QueryFor(const v1::QueryRequest& query, bool is_cpu_time) {
  return is_cpu_time ? ForAllCpuTime(WithOnlyKeys(query, "workload,op,footprint"))
                     : WithOnlyKeys(query, "workload,op,mem,hops,snoop,tlb");
}

void Activity::Add(const TypedRow& row) {
  const Measures& measures = row.measures();
  const Access& access = row.access();
  all += measures;
  if (MissesCaches(row)) misses += measures;
  if (access.tlb == Tlb::kMiss) tlb_misses += measures;
  if (access.op != Op::kLoad) return;
  loads += measures;
  if (access.level != Level::kL1 || access.tlb == Tlb::kMiss) past_l1 += measures;
  if (access.IsContended()) contended += measures;
  if (access.IsContended() || access.snoop == Snoop::kPeer) from_other_cores += measures;
  const std::optional<Mix::Part> served = Mix::Served(access);
  const size_t level = served ? static_cast<size_t>(*served) : Mix::kPlaceCount;
  levels.loads[level] += static_cast<double>(measures.accesses);
  levels.cycles[level] += static_cast<double>(measures.scaled_weight);
}

Activity& Activity::operator+=(const Activity& other) {
  all += other.all;
  loads += other.loads;
  past_l1 += other.past_l1;
  misses += other.misses;
  tlb_misses += other.tlb_misses;
  contended += other.contended;
  from_other_cores += other.from_other_cores;
  levels.Add(other.levels);
  return *this;
}

const Activity& ActivityOf(const Activities& activities, const std::string& workload) {
  static const auto& none = *new Activity;
  const auto found = activities.find(workload);
  return found == activities.end() ? none : found->second;
}

}  // namespace memd
