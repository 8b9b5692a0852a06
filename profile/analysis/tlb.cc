#include <algorithm>
#include <string>
#include <tuple>

#include "base/status_macros.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/cpu_time.h"
#include "profile/analysis/regions.h"
#include "profile/analysis/rows.h"
#include "profile/schema/abilities.h"

namespace memd {
namespace {

using Region = v1::TlbReport::Region;

void AddNotes(bool has_misses, v1::TlbReport& report) {
  const bool is_cpu_time = IsCpuTime(report.summary());
  if (report.rows().empty()) {
    report.add_notes(is_cpu_time  ? "No load or store with an address was sampled."
                     : has_misses ? "The mappings behind these misses were not kept."
                                  : "No TLB miss was sampled.");
    return;
  }
  if (is_cpu_time) {
    report.add_notes(
        "The timer cannot see TLB misses. Its advice is for time in accesses that range over more than 8 MiB.");
  } else if (!report.total().has_translation_share()) {
    report.add_notes("This source does not time translation, so the misses' whole latency stands in.");
  }
  if (std::ranges::none_of(report.rows(), &Region::has_page_size))
    report.add_notes("This source does not tell page sizes, so a region may have huge pages already.");
  report.add_notes(
      "Huge pages save at most the share shown, and can take more memory. Confirm the gain with `memctl diff`.");
}

}  // namespace

void ExpectTlb(const v1::AnalysisRequest& request, Backend& backend) {
  backend.Expect(Regions::QueryFor(request.query(), backend), /*slices=*/0);
}

absl::StatusOr<v1::TlbReport> AnalyzeTlb(const v1::AnalysisRequest& request, Backend& backend) {
  ASSIGN_OR_RETURN(Regions shown, Regions::Ask(request.query(), backend));
  const v1::Abilities& abilities = shown.summary.source().abilities();
  const bool is_cpu_time = IsCpuTime(shown.summary);
  if (!is_cpu_time && (!abilities.tlb() || (shown.each.empty() && shown.summary.total().samples() > 0))) {
    const bool has_reasons = abilities.stages() == v1::Abilities::STAGES_WITH_REASONS;
    return CannotTell(
        abilities, "whether an access missed the TLB",
        has_reasons ? "another PMU, but `memctl hazards` has its DERAT misses" : "SPE, PEBS, IBS or the timer");
  }
  // Advice is about a whole mapping, whatever part of its samples the filters show.
  v1::QueryRequest for_advice = request.query();
  KeepFiltersOn("host,workload,cgroup,pod,container,pid", for_advice);
  Regions unfiltered;
  Regions& whole = for_advice.filters_size() == request.query().filters_size() ? shown : unfiltered;
  if (&whole != &shown) {
    ASSIGN_OR_RETURN(whole, Regions::Ask(OverTimeOf(shown.summary, for_advice), backend));
  }

  v1::TlbReport report;
  *report.mutable_summary() = shown.summary;
  const Measures total = FromProto(shown.summary.total());
  shown.all.WriteCosts(total, abilities, *report.mutable_total());
  for (const auto& [key, region] : shown.each) {
    const auto& [host, workload, pid, mapping, kind, size] = key;
    if ((!is_cpu_time && !region.has_misses()) || kind == kFoldedText) continue;
    Region& out = *report.add_rows();
    out.set_host(host);
    out.set_workload(workload);
    out.set_pid(pid);
    out.set_mapping(mapping);
    region.WriteCosts(total, abilities, out);
    region.WriteLayout(out);
    const Measures& process = whole.ProcessOf(key);
    out.set_advice(std::string(whole.each[key].Advice(process, abilities, kind)));
    if (!is_cpu_time) continue;
    const Estimate share = region.accesses().AccessShare(process);
    out.set_process_share(share.value);
    out.set_process_share_error(share.margin);
  }
  report.mutable_summary()->set_row_count(report.rows_size());
  KeepTop(*report.mutable_rows(), request.query().limit(), [](const Region& region) {
    return std::tuple(region.cpu_ns(), region.translation_share(), region.miss_share(), region.misses());
  });
  AddNotes(shown.all.has_misses(), report);
  return report;
}

}  // namespace memd
