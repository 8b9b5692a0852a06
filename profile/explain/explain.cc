#include "profile/explain/explain.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "base/status_macros.h"
#include "base/times.h"
#include "profile/analysis/analyses.h"
#include "profile/analysis/hazards.h"
#include "profile/explain/changes.h"
#include "profile/explain/cpu_share.h"
#include "profile/explain/find_faults.h"
#include "profile/explain/find_hazards.h"
#include "profile/explain/find_misses.h"
#include "profile/explain/find_sharing.h"
#include "profile/explain/fleet_findings.h"
#include "profile/explain/layouts.h"
#include "profile/explain/sites.h"
#include "profile/explain/source_names.h"
#include "profile/query/missing_hosts.h"
#include "profile/query/moment.h"

namespace memd {
namespace {

// The time around a moment that is explained. People give the minute in which trouble began, so more of it lies after.
constexpr absl::Duration kBeforeMoment = absl::Seconds(30), kAfterMoment = absl::Seconds(90);
// Reading debug information takes time, so only this many of the costliest findings get members and source lines.
constexpr int kMostNamedFindings = 20;

// What is asked, with a moment widened to the time around it.
struct Asked {
  Asked(const v1::ExplainRequest& request, absl::Time now)
      : query(WithOnlyKeys(request.query(), "")), compares(!request.no_comparison()) {
    const absl::Time since = Resolve(query.since(), now, absl::InfinitePast());
    is_moment = Resolve(query.until(), now, absl::InfiniteFuture()) - since < absl::Milliseconds(1);
    if (!is_moment) return;
    if (query.since().has_time()) {
      *query.mutable_since()->mutable_time() = ToProto(std::max(since - kBeforeMoment, absl::UnixEpoch()));
      *query.mutable_until()->mutable_time() = ToProto(since + kAfterMoment);
      return;
    }
    // It stays relative, since it goes by the daemon's clock.
    *query.mutable_since()->mutable_ago() = ToProto(now - since + kBeforeMoment);
    query.clear_until();
    if (now - since > kAfterMoment) *query.mutable_until()->mutable_ago() = ToProto(now - since - kAfterMoment);
  }

  v1::QueryRequest query;
  bool compares;
  bool is_moment = false;
};

void Append(Findings more, Findings& findings) { std::ranges::move(more, std::back_inserter(findings)); }

// Sorts the findings by share, and keeps the first `limit`, or all if that is 0.
void Rank(v1::ExplainReport& report, uint32_t limit) {
  KeepTop(*report.mutable_rows(), limit, [](const Finding& finding) { return finding.share(); });
}

absl::StatusOr<Findings> FindProblems(const Survey& survey, v1::ExplainReport& report) {
  if (survey.abilities().cost() == v1::Abilities::COST_FAULTS) return FindFaults(survey);
  ASSIGN_OR_RETURN(SharingFindings sharing, FindSharing(survey));
  ASSIGN_OR_RETURN(Findings findings, FindMisses(survey, sharing));
  RETURN_IF_ERROR(FindCallers(survey, findings));
  ASSIGN_OR_RETURN(Findings hazards, FindHazards(survey));
  Append(std::move(sharing.findings), findings);
  Append(std::move(hazards), findings);
  report.mutable_notes()->Add(sharing.notes.begin(), sharing.notes.end());
  return findings;
}

absl::StatusOr<Changes> FindChanges(const Survey& survey, const Asked& asked, const ExplainContext& context) {
  if (context.baseline != nullptr) {
    ASSIGN_OR_RETURN(const Survey baseline, Survey::Take(asked.query, *context.baseline, context.baseline_address));
    return CompareWithBaseline(survey, baseline);
  }
  // One run of a program has phases, and those are no regressions.
  const bool is_one_run = survey.summary().source().has_run() && !asked.is_moment;
  return asked.compares && !is_one_run ? CompareWithTimeBefore(survey, asked.is_moment) : Changes();
}

void AddChanges(Changes changes, Findings& findings) {
  for (Finding& finding : findings) {
    for (const v1::ExplainReport::Change& change : changes.changes) {
      if (change.workload() == finding.workload() && change.kind() == "started" && change.has_time())
        *finding.mutable_since() = change.time();
    }
  }
  // What a function's cost rose by is a part of that cost, and ranks after the finding that explains all of it.
  for (Finding& regression : changes.findings) {
    for (const Finding& finding : findings) {
      const bool is_same_code = finding.workload() == regression.workload() && !finding.sites().empty() &&
                                !regression.sites().empty() &&
                                CostliestFunction(finding) == CostliestFunction(regression);
      const double excess = regression.share() - finding.share();
      if (is_same_code && excess > 0 && excess < finding.share() / 2) regression.set_share(finding.share());
    }
  }
  Append(std::move(changes.findings), findings);
}

absl::StatusOr<HostReport> ExplainHost(const Asked& asked, Backend& backend, const ExplainContext& context) {
  ASSIGN_OR_RETURN(const Survey survey, Survey::Take(asked.query, backend, context.address));
  HostReport host{"", context.address, {}, survey.workloads()};
  v1::ExplainReport& report = host.report;
  *report.mutable_summary() = survey.summary();
  if (survey.total().samples == 0) return host;

  ASSIGN_OR_RETURN(Findings findings, FindProblems(survey, report));
  ASSIGN_OR_RETURN(Changes changes, FindChanges(survey, asked, context));
  const bool is_about_changes = asked.is_moment || context.baseline != nullptr;
  if (is_about_changes || !findings.empty() || !changes.findings.empty())
    report.mutable_changes()->Add(changes.changes.begin(), changes.changes.end());
  for (Finding& finding : findings) NameFromSites(finding);
  for (Finding& finding : changes.findings) NameFromSites(finding);
  AddChanges(std::move(changes), findings);
  if (const auto note = NoteOnUnhinderedWorkloads(survey.summary(), survey.workloads(), findings))
    report.add_notes(*note);
  for (Finding& finding : findings) *report.add_rows() = std::move(finding);
  return host;
}

// What is still needed of each host once the findings are joined. One host that is asked alone has no name.
struct HostDetail {
  Address address;
  v1::Summary summary;
  Activities workloads;
};
using HostDetails = std::map<std::string, HostDetail>;

std::string FirstHostOf(const Finding& finding) { return finding.hosts().empty() ? "" : finding.hosts(0); }

// Each host is explained alone, so that a fleet may have several sources.
absl::StatusOr<v1::ExplainReport> ExplainFleet(Asked asked, Backend& fleet, const ExplainContext& context,
                                               HostDetails& details) {
  const v1::QueryRequest with_hosts = std::exchange(asked.query, NarrowedTo(asked.query, "host", {}));
  Mutex mutex;  // Guards `hosts` while the threads run.
  std::vector<HostReport> hosts;
  const std::vector<v1::MissingHost> missing =
      fleet.VisitHosts(with_hosts, [&](const std::string& name, const std::string& target, Backend& backend) {
        ASSIGN_OR_RETURN(HostReport host,
                         ExplainHost(asked, backend, {{target, "--target", context.address.more_arguments}}));
        host.name = name;
        const MutexLock lock(mutex);
        hosts.push_back(std::move(host));
        return absl::OkStatus();
      });
  if (hosts.empty() && missing.empty()) return absl::NotFoundError("no host has that name; `memctl status` lists them");
  if (hosts.empty()) {
    return absl::UnavailableError(
        absl::StrCat("none of ", missing.size(), " hosts answered; ", missing[0].target(), ": ", missing[0].reason()));
  }
  for (const HostReport& host : hosts) details[host.name] = {host.address, host.report.summary(), host.workloads};
  v1::ExplainReport report = JoinHosts(std::move(hosts), asked.query);
  v1::Summary& summary = *report.mutable_summary();
  *summary.mutable_filters() = with_hosts.filters();
  NoteMissingHosts(missing, summary);
  return report;
}

absl::Status AddNames(const Asked& asked, const HostDetails& hosts, SourceNames& names, v1::ExplainReport& report) {
  // In percent of the workload's cost, as for any finding of cache misses.
  constexpr double kLeastRestPercent = 10;
  Findings findings;
  for (int i = 0; i < report.rows_size(); ++i) {
    Finding& finding = *report.mutable_rows(i);
    Findings layouts;
    if (i < kMostNamedFindings) AddSourceNames(names, finding);
    if (i < kMostNamedFindings && finding.may_be_layout()) {
      const std::string name = FirstHostOf(finding);
      const HostDetail& host = hosts.at(name);
      const v1::QueryRequest own =
          NarrowedTo(NarrowedTo(asked.query, "host", {}), "workload", {&finding.workload(), 1});
      v1::QueryRequest query = KeptToMisses(OverTimeOf(host.summary, own), host.summary.source().abilities());
      if (!name.empty()) query = NarrowedTo(std::move(query), "host", {&name, 1});
      ASSIGN_OR_RETURN(layouts,
                       SplitOffLayouts(names.types(), query, EvidenceCommand::Arguments(host.address, own), finding));
    }
    if (layouts.empty() || (finding.workload_share() >= kLeastRestPercent && !FunctionsOf(finding, 0).empty()))
      findings.push_back(std::move(finding));
    Append(std::move(layouts), findings);
  }
  report.mutable_rows()->Assign(findings.begin(), findings.end());
  return absl::OkStatus();
}

}  // namespace

void ExpectExplain(const v1::ExplainRequest& request, Backend& backend) {
  const Asked asked(request, backend.Now());
  v1::AnalysisRequest analysis;
  *analysis.mutable_query() = asked.query;
  ExpectSharing(analysis, backend);
  ExpectTlb(analysis, backend);
  for (const absl::string_view keys : {kMissKeys, kInstructionKeys})
    backend.Expect(WithKeys(asked.query, keys), /*slices=*/0);
  backend.Expect(WithKeys(WithKeys(asked.query, "workload,mem,hops,snoop"), HazardReport::kKeys), /*slices=*/0);
  if (asked.compares && !asked.query.has_since())
    backend.Expect(Activity::QueryFor(asked.query, /*is_cpu_time=*/false), kChangeSlices);
}

absl::StatusOr<v1::ExplainReport> Explain(const v1::ExplainRequest& request, Backend& backend,
                                          const ExplainContext& context) {
  if (context.baseline != nullptr && (backend.HasManyHosts() || context.baseline->HasManyHosts()))
    return absl::InvalidArgumentError(
        "--against is for one host or file; the hosts of a fleet are compared with each other");
  const Asked asked(request, backend.Now());
  v1::ExplainReport report;
  HostDetails hosts;
  if (backend.HasManyHosts()) {
    ASSIGN_OR_RETURN(report, ExplainFleet(asked, backend, context, hosts));
  } else {
    ExpectExplain(request, backend);
    ASSIGN_OR_RETURN(HostReport host, ExplainHost(asked, backend, context));
    report = std::move(host.report);
    hosts[""] = {context.address, report.summary(), std::move(host.workloads)};
  }
  Rank(report, /*limit=*/0);
  if (context.names != nullptr) RETURN_IF_ERROR(AddNames(asked, hosts, *context.names, report));
  for (Finding& finding : *report.mutable_rows()) {
    const HostDetail& host = hosts.at(FirstHostOf(finding));
    AddCpuShare(host.summary, host.workloads, finding);
  }
  report.mutable_summary()->set_row_count(report.rows_size());
  Rank(report, request.query().limit());
  return report;
}

}  // namespace memd
