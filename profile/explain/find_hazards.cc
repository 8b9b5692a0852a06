#include "profile/explain/find_hazards.h"

#include <map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "profile/analysis/hazards.h"
#include "profile/explain/sites.h"

namespace memd {
namespace {

// In percent of the workload's latency.
constexpr double kLeastHazardPercent = 5;
// Many processors take a misaligned or locked access in their stride. It is a problem only if it is this many times as
// slow as the workload's other cache hits.
constexpr double kLeastSlowdown = 1.5;

struct Remedy {
  absl::string_view cause;  // A part of one that ForEachCause() names.
  const char* what;
  const char* advice;
};

constexpr const char* kForwardingAdvice = "Read the data in the same size and alignment in which it was just written.";

// The first that applies counts. Misses of a cache or the TLB have findings of their own.
constexpr Remedy kRemedies[] = {
    {"blocked-data", "Loads wait for an earlier store whose data cannot be forwarded to them", kForwardingAdvice},
    {"blocked-addr", "Loads wait for an earlier store that may be to the same address",
     "Check for buffers that lie a multiple of 4 KiB apart, and offset one of them by a few cache lines."},
    {"load-hit-store", "Loads are rejected because a store to the same address is still under way",
     "Keep the value in a register, or do other work between the store and the load."},
    {"store-forward", "Loads wait for the data of an earlier store", kForwardingAdvice},
    {"lmq-full", "Loads are rejected because too many misses are under way",
     "Walk fewer streams of data at once, or prefetch less."},
    {"derat-miss", "Accesses miss the first cache of address translations (the DERAT)",
     "Use huge pages, or keep the hot data on fewer pages."},
    {"misaligned", "Accesses are not aligned to their size",
     "Align the data: avoid packed structs, and start each buffer on a multiple of the access size."},
    {"locked", "Atomic operations take long even though no other core holds their line",
     "Do fewer of them: update in batches, or use a plain variable for each thread."},
    {"sve-pred-empty", "Vector accesses run with an empty predicate",
     "Test the predicate before the access, or use scalar code for such short runs."},
};

const Remedy* RemedyFor(const TypedRow& row, const v1::Abilities& abilities) {
  const Remedy* first = std::end(kRemedies);
  ForEachCause(row.access(), row.hazard(), abilities.stages(), [&](const std::string& cause, bool applies) {
    if (!applies) return;
    first = std::find_if(kRemedies, first, [&](const Remedy& each) { return absl::StrContains(cause, each.cause); });
  });
  return first == std::end(kRemedies) ? nullptr : first;
}

// Intel counts the time for which a load was blocked apart from its latency.
uint64_t CyclesOf(const Measures& measures, const v1::Abilities& abilities) {
  const bool adds_issue = abilities.stages() == v1::Abilities::STAGES_AROUND_ACCESS;
  return measures.scaled_weight + (adds_issue ? measures.scaled_issue_cycles : 0);
}

// By workload, and by remedy, which is null for accesses that have no hazard.
using HazardId = std::pair<std::string, const Remedy*>;

absl::StatusOr<v1::Summary> AskCacheHits(const Survey& survey, v1::QueryRequest query,
                                         absl::FunctionRef<void(const HazardId&, const TypedRow&)> take) {
  KeepToOps(query, {"load", "store"});
  return AskRows(survey.backend(), WithKeys(std::move(query), HazardReport::kKeys), [&](const TypedRow& row) {
    if (MissesCaches(row) || row.access().IsContended() || row.access().tlb == Tlb::kMiss) return;
    take({row["workload"], RemedyFor(row, survey.abilities())}, row);
  });
}

}  // namespace

absl::StatusOr<Findings> FindHazards(const Survey& survey) {
  const v1::Abilities& abilities = survey.abilities();
  Findings findings;
  if (abilities.stages() == v1::Abilities::STAGES_NONE || survey.total().scaled_weight == 0) return findings;
  std::map<HazardId, Measures> hazards;
  ASSIGN_OR_RETURN(const v1::Summary summary,
                   AskCacheHits(survey, survey.QueryBy("workload,mem,hops,snoop"),
                                [&](const HazardId& id, const TypedRow& row) { hazards[id] += row.measures(); }));

  const Measures total = FromProto(summary.total());
  const auto mean_of = [&](const Measures& each) { return each.CyclesPerAccess(CyclesOf(each, abilities)).value; };
  std::vector<HazardId> ids;
  std::vector<std::string> workloads;
  for (const auto& [id, measures] : hazards) {
    const auto& [workload, remedy] = id;
    if (remedy == nullptr) continue;
    const Cost cost{
        survey.Rescaled(measures.CyclesShare(CyclesOf(measures, abilities), CyclesOf(total, abilities), total),
                        summary),
        measures.kept_samples()};
    const auto plain = hazards.find({workload, nullptr});
    const double plain_mean = plain == hazards.end() ? 0 : mean_of(plain->second);
    if (!survey.Matters(workload, cost, kLeastHazardPercent) || mean_of(measures) < kLeastSlowdown * plain_mean)
      continue;
    Finding& finding = findings.emplace_back(survey.NewFinding(kind::kHazard, workload, cost));
    finding.set_what(absl::StrFormat("%s (%s). They take %.0f cycles%s.", remedy->what, remedy->cause,
                                     mean_of(measures),
                                     plain_mean > 0 ? absl::StrFormat(", and other cache hits %.0f", plain_mean) : ""));
    finding.set_advice(remedy->advice);
    SetConfidence(Evidence::kMeasured, "the hardware named the cause", finding);
    finding.set_command(survey.CommandFor(EvidenceCommand("hazards"), workload).text());
    ids.push_back(id);
    workloads.push_back(workload);
  }
  if (findings.empty()) return findings;

  std::map<HazardId, FunctionCosts> functions;
  std::map<HazardId, Votes> data;
  const v1::QueryRequest query = survey.QueryBy("workload,symbol,dso_daddr,symbol_daddr,mem,hops,snoop");
  RETURN_IF_ERROR(
      AskCacheHits(survey, NarrowedTo(query, "workload", workloads), [&](const HazardId& id, const TypedRow& row) {
        if (id.second == nullptr) return;
        functions[id][row["symbol"]] += row.measures();
        data[id].Add(DataName(row["symbol_daddr"], row["dso_daddr"]), row.measures().scaled_weight);
      }).status());
  for (size_t i = 0; i < findings.size(); ++i) {
    findings[i].set_where(data[ids[i]].Winner());
    AddFunctions(functions[ids[i]], findings[i]);
  }
  return findings;
}

}  // namespace memd
