#include "profile/analysis/memory_region.h"

#include <algorithm>
#include <cmath>

namespace memd {
namespace {

using Abilities = v1::Abilities;

constexpr uint64_t kHugePageBytes = 2 << 20;
// A second-level TLB has some 2,000 entries, and so reaches 8 MiB of small pages. Footprints are 2 and 16 MiB here.
constexpr uint64_t kTlbReachBytes = 8 << 20;
// Wider accesses are those of copies and vector loops, which run through a page in order and miss once in it.
constexpr uint64_t kWidestRandomAccessBytes = 16;
// With this many, an estimate is good to a third, and is taken as it is.
constexpr uint64_t kLeastMisses = 30;
// Below these there is little to win: percent of the process's latency in translation or in misses, of its accesses
// that miss, and of its CPU time in accesses that range far.
constexpr double kLeastTranslationShare = 1, kLeastMissShare = 3, kLeastMissRate = 1, kLeastCpuShare = 10;
// Eight times the entries of a large second-level TLB.
constexpr uint64_t kMostHotRanges = 16384;
// With fewer samples in a range that had one already, the number of ranges is only a lower bound.
constexpr uint64_t kLeastRepeats = 5;

uint64_t AllCycles(const Measures& measures, const Abilities& abilities) {
  const bool includes_translation = abilities.stages() == Abilities::STAGES_WITHIN_LATENCY;
  return measures.scaled_weight + (includes_translation ? 0 : measures.scaled_translation_cycles);
}

}  // namespace

void MemoryRegion::Add(const TypedRow& row) {
  const Measures& measures = row.measures();
  const std::optional<uint64_t> page_bytes = row.Number("data_page_size");
  known_ += measures;
  if (const std::optional<uint64_t> bytes = row.Number("mapping_size")) size_ = std::max(size_.value_or(0), *bytes);
  if (page_bytes) accesses_by_page_size_[*page_bytes] += measures.accesses;
  const std::optional<uint64_t> range = row.Number("hot_range");
  const bool ranges_far = FootprintBytes(row.access().footprint) > kTlbReachBytes &&
                          row.Number("access_size").value_or(kUnknown) <= kWidestRandomAccessBytes;
  const bool missed = row.access().tlb == Tlb::kMiss || ranges_far;
  if (range) by_range_[*range] += measures;
  if (!missed) return;
  missed_ += measures;
  if (page_bytes >= kHugePageBytes) missed_on_huge_pages_ += measures;
}

void MemoryRegion::WriteCosts(const Measures& total, const Abilities& abilities, v1::TlbReport::Region& out) const {
  out.set_samples(known_.samples);
  if (abilities.cost() == Abilities::COST_CPU_TIME) {
    const Estimate share = known_.CostShare(total);
    out.set_cpu_ns(known_.accesses);
    out.set_share(share.value);
    out.set_share_error(share.margin);
    return;
  }
  out.set_misses(missed_.samples);
  const Estimate rate = missed_.AccessShare(known_);
  out.set_miss_rate(rate.value);
  out.set_miss_rate_error(rate.margin);
  const uint64_t all_cycles = AllCycles(total, abilities);
  if (total.scaled_translation_cycles > 0) {
    const Estimate share = missed_.CyclesShare(missed_.scaled_translation_cycles, all_cycles, total);
    out.set_translation_share(share.value);
    out.set_translation_share_error(share.margin);
  }
  if (total.weight > 0) {
    const Estimate share = missed_.CyclesShare(AllCycles(missed_, abilities), all_cycles, total);
    out.set_miss_share(share.value);
    out.set_miss_share_error(share.margin);
  }
}

// With N ranges that are equally hot, one pair of samples in N falls into the same one. That holds however the samples
// were thinned, as a count of the ranges that were seen would not.
void MemoryRegion::WriteLayout(v1::TlbReport::Region& out) const {
  if (size_) out.set_mapping_size(*size_);
  if (!accesses_by_page_size_.empty())
    out.set_page_size(
        std::ranges::max_element(accesses_by_page_size_, {}, [](const auto& each) { return each.second; })->first);
  if (by_range_.empty()) return;
  Measures all;
  double pairs_in_one_range = 0;
  for (const auto& [range, measures] : by_range_) {
    all += measures;
    pairs_in_one_range += measures.AccessPairs();
  }
  const bool has_repeats = all.kept_samples() >= by_range_.size() + kLeastRepeats && pairs_in_one_range > 0;
  const double most = size_ ? std::floor(static_cast<double>(*size_) / kHugePageBytes) + 1 : HUGE_VAL;
  const double ranges = has_repeats ? all.AccessPairs() / pairs_in_one_range : static_cast<double>(by_range_.size());
  out.set_hot_ranges(std::llround(std::clamp(ranges, 1.0, std::min(most, 1e12))));
  out.set_more_ranges(!has_repeats && ranges < most);
}

std::pair<Estimate, double> MemoryRegion::MissCost(const Measures& total, const Abilities& abilities) const {
  if (abilities.cost() == Abilities::COST_CPU_TIME) return {missed_.AccessShare(total), kLeastCpuShare};
  const uint64_t all_cycles = AllCycles(total, abilities);
  if (total.scaled_translation_cycles > 0)
    return {missed_.CyclesShare(missed_.scaled_translation_cycles, all_cycles, total), kLeastTranslationShare};
  if (total.weight > 0) return {missed_.CyclesShare(AllCycles(missed_, abilities), all_cycles, total), kLeastMissShare};
  return {missed_.AccessShare(known_), kLeastMissRate};
}

absl::string_view MemoryRegion::Advice(const Measures& process, const Abilities& abilities,
                                       const std::string& memory_kind) const {
  if (!IsKnown(memory_kind) || memory_kind == "kernel") return "leave";
  const auto [cost, least] = MissCost(process, abilities);
  const bool is_sure = missed_.kept_samples() >= kLeastMisses;
  if (missed_.samples == 0 || (is_sure ? cost.value : cost.high()) < least) return "leave";
  if (!is_sure) return "too few samples";
  if (2 * missed_on_huge_pages_.accesses > missed_.accesses) return "has huge pages";
  if (size_ && *size_ <= kHugePageBytes) return "too small for huge pages";
  v1::TlbReport::Region layout;
  WriteLayout(layout);
  if (layout.hot_ranges() > kMostHotRanges) return "too scattered";
  if (memory_kind == "file") return "try a huge-page copy";
  return memory_kind == "shm" ? "try shmem huge pages" : "try MADV_HUGEPAGE";
}

}  // namespace memd
