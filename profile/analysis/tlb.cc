#include <array>
#include <map>
#include <set>
#include <tuple>

#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/rows.h"
#include "profile/table/sketches.h"

namespace memd {
namespace {

using Region = v1::TlbReport::Region;

constexpr uint64_t kHugePageBytes = 2 << 20;
constexpr uint64_t kLeastMisses = 30;
// Shares of all latency, below which there is little to win.
constexpr double kLeastTranslationShare = 1, kLeastMissShare = 3;
// Eight times the entries of a large second-level TLB.
constexpr uint64_t kMostHotRanges = 16384;

struct Sums {
  void Add(const NamedRow& row) {
    const Measures& measures = row.measures();
    known += measures;
    if (const std::optional<uint64_t> bytes = row.Number("mapping_size")) size = std::max(size.value_or(0), *bytes);
    if (const std::optional<uint64_t> bytes = row.Number("data_page_size")) page_sizes[*bytes] += measures.samples;
    if (row["tlb"] != "miss") return;
    missed += measures;
    if (const std::optional<uint64_t> range = row.Number("hot_range")) ranges.insert(*range);
    has_folded_ranges |= row["hot_range"] == kFoldedText;
  }

  Measures known;
  Measures missed;
  std::optional<uint64_t> size;
  std::map<uint64_t, uint64_t> page_sizes;
  std::set<uint64_t> ranges;
  bool has_folded_ranges = false;
};

const char* AdviceFor(const Region& region, const std::string& kind) {
  if (region.misses() < kLeastMisses) return region.samples() < 100 * kLeastMisses ? "too few samples" : "leave";
  const bool is_costly = region.has_translation_share() ? region.translation_share() >= kLeastTranslationShare
                         : region.has_miss_share()      ? region.miss_share() >= kLeastMissShare
                                                        : region.miss_rate() >= 1;
  if (!is_costly || !IsKnown(region.mapping()) || kind == "kernel") return "leave";
  if (region.page_size() >= kHugePageBytes) return "has huge pages";
  if (region.has_mapping_size() && region.mapping_size() <= kHugePageBytes) return "too small for huge pages";
  if (region.hot_ranges() > kMostHotRanges) return "too scattered";
  if (kind == "file") return "try a huge-page copy";
  return kind == "shm" ? "try shmem huge pages" : "try MADV_HUGEPAGE";
}

void Write(const Sums& sums, const Measures& total, const v1::Source& source, Region& out) {
  out.set_samples(sums.known.samples);
  out.set_misses(sums.missed.samples);
  out.set_miss_rate(Percent(sums.missed.accesses, sums.known.accesses));
  // Only SPE's latency includes translation.
  const auto cycles = [&](const Measures& each) {
    return static_cast<double>(each.scaled_weight) +
           (source.kind() == "spe" ? 0 : each.Scaled(each.translation_cycles));
  };
  if (total.translation_cycles > 0)
    out.set_translation_share(Percent(sums.missed.Scaled(sums.missed.translation_cycles), cycles(total)));
  if (total.weight > 0) out.set_miss_share(Percent(cycles(sums.missed), cycles(total)));
}

void WriteLayout(const Sums& sums, Region& out) {
  if (sums.size) out.set_mapping_size(*sums.size);
  if (!sums.page_sizes.empty()) {
    out.set_page_size(
        std::ranges::max_element(sums.page_sizes, {}, [](const auto& each) { return each.second; })->first);
  }
  if (sums.ranges.empty()) return;
  out.set_hot_ranges(std::min(CountRanges(sums.ranges, sums.has_folded_ranges), sums.missed.samples));
  out.set_more_ranges(2 * out.hot_ranges() > sums.missed.samples);
}

}  // namespace

absl::StatusOr<v1::TlbReport> AnalyzeTlb(const v1::AnalysisRequest& request, Backend& backend) {
  // By host, workload, pid, mapping, kind and, if it is anonymous, size.
  std::map<std::array<std::string, 6>, Sums> regions;
  Sums all;
  const auto take = [&](const NamedRow& row) {
    if (!IsKnown(row["tlb"])) return;
    const std::string size = row["dso_daddr"] == "[anon]" ? row["mapping_size"] : "";
    regions[{row["host"], row["workload"], row["pid"], row["dso_daddr"], row["data_kind"], size}].Add(row);
    all.known += row.measures();
    if (row["tlb"] == "miss") all.missed += row.measures();
  };
  const v1::QueryRequest query =
      WithOnlyKeys(request.query(), "workload,pid,dso_daddr,data_kind,mapping_size,data_page_size,tlb,hot_range");
  ASSIGN_OR_RETURN(const v1::Summary summary,
                   AskRows(backend, WithKeys(query, backend.HasManyHosts() ? "host" : ""), take));
  const v1::Source& source = summary.source();
  if (source.kind() == "faults" || (regions.empty() && summary.total().samples() > 0)) {
    return CannotTell(
        source, "whether an access missed the TLB",
        source.kind() == "power" ? "another PMU, but `memctl hazards` has its DERAT misses" : "SPE, PEBS or IBS");
  }

  v1::TlbReport report;
  *report.mutable_summary() = summary;
  const Measures total = FromProto(summary.total());
  Write(all, total, source, *report.mutable_total());
  for (const auto& [key, sums] : regions) {
    const auto& [host, workload, pid, mapping, kind, size] = key;
    if (sums.missed.samples == 0 || kind == kFoldedText) continue;
    Region& region = *report.add_rows();
    region.set_host(host);
    region.set_workload(workload);
    region.set_pid(pid);
    region.set_mapping(mapping);
    Write(sums, total, source, region);
    WriteLayout(sums, region);
    region.set_advice(AdviceFor(region, kind));
  }
  report.mutable_summary()->set_row_count(report.rows_size());
  KeepTop(*report.mutable_rows(), request.query().limit(), [](const Region& region) {
    return std::tuple(region.translation_share(), region.miss_share(), region.misses());
  });

  if (report.rows().empty()) {
    report.add_notes(all.missed.samples == 0 ? "No TLB miss was sampled."
                                             : "The mappings behind these misses were not kept.");
    return report;
  }
  if (!report.total().has_translation_share())
    report.add_notes("This source does not time translation, so the misses' whole latency stands in.");
  if (std::ranges::none_of(report.rows(), &Region::has_page_size))
    report.add_notes("This source does not tell page sizes, so a region may have huge pages already.");
  report.add_notes(
      "A share is a ceiling, not a forecast, and huge pages can take more memory. Confirm with `memctl diff`.");
  return report;
}

}  // namespace memd
