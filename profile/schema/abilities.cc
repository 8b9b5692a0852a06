#include "profile/schema/abilities.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

struct SourceRow {
  absl::string_view kind;
  absl::string_view title;
  Abilities::Cost cost = Abilities::COST_LATENCY;
  Abilities::Contention contention = Abilities::CONTENTION_PEER;  // Source.reports_hitm makes it CONTENTION_HITM.
  Abilities::Stages stages = Abilities::STAGES_NONE;
  bool tlb = true;
  bool absolute_counts = true;
  uint32_t line_bytes = 64;
  uint32_t latency_bits = 16;
};

// The last row is for a recording that does not name its processor.
constexpr SourceRow kSources[] = {
    {.kind = "spe", .title = "Arm SPE", .stages = Abilities::STAGES_WITHIN_LATENCY, .latency_bits = 12},
    // Intel's load event counts only the loads that the hardware has picked at random. See Source.counts_all_loads.
    {.kind = "pebs", .title = "Intel PEBS", .stages = Abilities::STAGES_AROUND_ACCESS, .absolute_counts = false},
    {.kind = "ibs", .title = "AMD IBS", .stages = Abilities::STAGES_AROUND_MISS},
    {.kind = "power",
     .title = "POWER's marked events",
     .stages = Abilities::STAGES_WITH_REASONS,
     .tlb = false,
     .absolute_counts = false,
     .line_bytes = 128},
    {.kind = "timer",
     .title = "the timer",
     .cost = Abilities::COST_CPU_TIME,
     .contention = Abilities::CONTENTION_WAITS,
     .tlb = false,
     .absolute_counts = false,
     .latency_bits = 0},
    {.kind = "faults",
     .title = "page faults",
     .cost = Abilities::COST_FAULTS,
     .contention = Abilities::CONTENTION_NONE,
     .tlb = false,
     .latency_bits = 0},
    {.kind = "none",
     .title = "no memory events",
     .cost = Abilities::COST_UNSPECIFIED,
     .contention = Abilities::CONTENTION_NONE,
     .tlb = false,
     .absolute_counts = false,
     .latency_bits = 0},
    {.kind = "unknown", .title = "an unknown PMU", .absolute_counts = false},
};

void AddUnknownKeys(bool are_unknown, absl::string_view names, Abilities& abilities) {
  if (!are_unknown) return;
  for (const absl::string_view name : absl::StrSplit(names, ',')) abilities.add_unknown_keys(name.data(), name.size());
}

absl::Status Differ(absl::string_view what, const auto& a, const auto& b) {
  return absl::FailedPreconditionError(absl::StrCat("their ", what, " differ: ", a, " and ", b));
}

}  // namespace

void FillAbilities(v1::Source& source) {
  const SourceRow& row =
      *std::ranges::find(std::begin(kSources), std::end(kSources) - 1, source.kind(), &SourceRow::kind);
  const bool is_pmu = row.cost == Abilities::COST_LATENCY;
  Abilities& abilities = *source.mutable_abilities() = Abilities();
  abilities.set_title(std::string(row.title));
  abilities.set_cost(row.cost);
  abilities.set_levels(is_pmu);
  abilities.set_contention(is_pmu && source.reports_hitm() ? Abilities::CONTENTION_HITM : row.contention);
  abilities.set_tlb(row.tlb);
  abilities.set_stages(row.stages);
  abilities.set_footprints(row.cost == Abilities::COST_CPU_TIME);
  abilities.set_absolute_counts(row.absolute_counts || source.counts_all_loads());
  abilities.set_stacks(source.has_stacks());
  abilities.set_line_bytes(row.line_bytes);
  abilities.set_latency_bits(row.latency_bits);
  AddUnknownKeys(!is_pmu,
                 "mem,hops,snoop,blocked,event,events,latency,local_weight,issue_latency,translation_latency,"
                 "retire_latency,data_src,symbol_to,addr_to",
                 abilities);
  AddUnknownKeys(!source.has_stacks(), "stack,caller", abilities);
  AddUnknownKeys(!row.tlb, "tlb", abilities);
  AddUnknownKeys(row.stages != Abilities::STAGES_WITH_REASONS,
                 "inst_type,icache,hazard_stage,hazard_reason,stall_stage,stall_reason", abilities);
  AddUnknownKeys(!abilities.footprints(), "footprint,concurrent,access_size", abilities);
  AddUnknownKeys(row.contention == Abilities::CONTENTION_NONE, "locked,line,line_offset,line_place,hot_range",
                 abilities);
}

bool CanTell(const v1::Abilities& abilities, const Key* key) {
  return std::ranges::count(abilities.unknown_keys(), key->name) == 0;
}

absl::Status CannotTell(const v1::Abilities& abilities, absl::string_view what, absl::string_view needs) {
  return absl::FailedPreconditionError(
      absl::StrCat("this source (", abilities.title(), ") cannot tell ", what, "; that takes ", needs));
}

absl::Status CheckAlike(const v1::Source& a, const v1::Source& b) {
  if (a.simulated() != b.simulated()) return absl::FailedPreconditionError("one is simulated and the other is not");
  if (a.kind() != b.kind()) return Differ("sources", a.kind(), b.kind());
  if (a.latency_kind() != b.latency_kind()) return Differ("kinds of latency", a.latency_kind(), b.latency_kind());
  if (a.min_latency_cycles() != b.min_latency_cycles())
    return Differ("latency thresholds", a.min_latency_cycles(), absl::StrCat(b.min_latency_cycles(), " cycles"));
  if (a.counts_all_loads() != b.counts_all_loads())
    return absl::FailedPreconditionError("one scales its loads to a count of all loads, and the other does not");
  return absl::OkStatus();
}

}  // namespace memd
