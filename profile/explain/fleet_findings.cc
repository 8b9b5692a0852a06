#include "profile/explain/fleet_findings.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "base/list_text.h"
#include "profile/explain/finding.h"
#include "profile/explain/slowdown.h"
#include "profile/schema/abilities.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

// Hosts do differ. One stands out if it is this many median absolute deviations above the median: about three standard
// deviations, but not pulled up by the outliers themselves.
constexpr double kLeastDeviations = 4.5;
// With fewer hosts, their deviation says nothing.
constexpr size_t kHostsForDeviation = 5;
// In percent of the host's cost: what a slowdown must add, and what a neighbour must take to be suspected of causing
// it.
constexpr double kLeastAddedShare = 1, kLeastSuspectShare = 5;

const v1::Source& SourceOf(const HostReport& host) { return host.report.summary().source(); }
Measures TotalOf(const HostReport& host) { return FromProto(host.report.summary().total()); }

// Divides the hosts into groups whose samples add up and, with `by_processor`, that also have the same processor.
std::vector<std::vector<HostReport*>> GroupsOf(std::vector<HostReport>& hosts, bool by_processor) {
  std::vector<std::vector<HostReport*>> groups;
  for (HostReport& host : hosts) {
    auto group = std::ranges::find_if(groups, [&](const std::vector<HostReport*>& each) {
      const v1::Source& first = SourceOf(*each.front());
      return CheckAlike(first, SourceOf(host)).ok() &&
             (!by_processor || first.processor() == SourceOf(host).processor());
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(&host);
  }
  return groups;
}

// A workload that is slower on one host than on the median host.
struct Outlier {
  std::string workload;
  const HostReport* median;
  size_t peers;
  Slowdown slowdown;
  Cost cost;
};

// What the host's findings explain of a workload's cost, in percent of that.
double ExplainedPercent(const HostReport& host, const std::string& workload) {
  double percent = 0;
  for (const Finding& finding : host.report.rows()) {
    const bool is_specific = finding.kind() != kind::kCacheMisses && finding.kind() != kind::kRegression;
    if (finding.workload() == workload && is_specific) percent += finding.workload_share();
  }
  return percent;
}

void FindOutliers(const std::string& workload, std::vector<std::pair<double, HostReport*>> ranked,
                  std::map<HostReport*, std::vector<Outlier>>& outliers) {
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
  const size_t middle = (ranked.size() - 1) / 2;
  const auto [typical, median] = ranked[middle];
  std::vector<double> deviations;
  for (const auto& [intensity, host] : ranked) deviations.push_back(std::abs(intensity - typical));
  std::ranges::sort(deviations);
  const double least = ranked.size() < kHostsForDeviation ? typical : typical + kLeastDeviations * deviations[middle];

  for (const auto& [intensity, host] : ranked) {
    if (intensity <= least) continue;
    const v1::Abilities& abilities = SourceOf(*host).abilities();
    const Activity& own = ActivityOf(host->workloads, workload);
    const std::optional<Slowdown> slowdown = Slowdown::Between(ActivityOf(median->workloads, workload), own, abilities);
    if (!slowdown) continue;
    const Cost cost = slowdown->AddedCost(SlowedPart(own, abilities), TotalOf(*host));
    // If the host has, say, false sharing that the others lack, then that finding is the explanation.
    const double added_percent = slowdown->AddedCost(SlowedPart(own, abilities), own.all).share.value;
    const bool is_explained =
        !slowdown->is_slower_memory &&
        ExplainedPercent(*host, workload) - ExplainedPercent(*median, workload) >= added_percent / 2;
    if (cost.share.value >= kLeastAddedShare && !is_explained)
      outliers[host].push_back({workload, median, ranked.size() - 1, *slowdown, cost});
  }
}

std::string AdviceFor(const HostReport& host, const Outlier& outlier) {
  std::vector<std::string> suspects;
  for (const auto& [workload, activity] : host.workloads) {
    if (!outlier.median->workloads.contains(workload) &&
        activity.misses.CostShare(TotalOf(host)).value >= kLeastSuspectShare)
      suspects.push_back(workload);
  }
  if (!suspects.empty()) {
    return absl::StrCat("Suspect ", ListText(suspects), ", which ", outlier.median->name,
                        " does not run, of using up the shared caches or memory bandwidth.");
  }
  return outlier.slowdown.is_slower_memory
             ? std::string(kSlowMemoryAdvice)
             : "Compare the build, the settings and the size of the data on the two hosts.";
}

// One finding for the host, however many of its workloads are slow.
Finding SlowHostFinding(const HostReport& host, std::vector<Outlier> outliers, const v1::QueryRequest& asked) {
  std::ranges::stable_sort(outliers, std::greater(), [](const Outlier& each) { return each.cost.share.value; });
  const Outlier& first = outliers.front();
  Finding finding = NewFinding(kind::kSlowHost, first.workload, first.cost, host.report.summary(),
                               ActivityOf(host.workloads, first.workload).all);
  std::vector<std::string> others;
  for (const Outlier& other : std::span(outliers).subspan(1)) {
    others.push_back(other.workload);
    finding.set_share(finding.share() + other.cost.share.value);
  }
  finding.set_where(host.name);
  finding.set_code(std::string(kUnknownText));
  const std::string peer = absl::StrCat(
      "on ", first.median->name, first.peers > 1 ? absl::StrCat(" (the median of ", first.peers + 1, " hosts)") : "");
  finding.set_what(absl::StrCat(first.slowdown.Text(peer),
                                others.empty() ? "" : absl::StrCat(" This host also slows ", ListText(others), ".")));
  finding.set_advice(AdviceFor(host, first));
  SetConfidence(first.peers > 1 && !first.slowdown.is_cpu_time ? Evidence::kMeasured : Evidence::kInferred,
                absl::StrCat("it was compared with ", first.peers, first.peers > 1 ? " hosts" : " host",
                             " with the same workload and processor"),
                finding);
  finding.set_command(EvidenceCommand("diff --sort workload")
                          .Sides(first.median->address, host.address)
                          .Times(asked)
                          .Filters(asked)
                          .text());
  return finding;
}

void AddSlowHosts(const std::vector<HostReport*>& peers, const v1::QueryRequest& asked) {
  std::map<std::string, std::vector<std::pair<double, HostReport*>>> intensities;  // By workload.
  for (HostReport* host : peers) {
    for (const auto& [workload, activity] : host->workloads) {
      const std::optional<Estimate> intensity = IntensityOf(activity, SourceOf(*host).abilities());
      if (intensity && workload != kFoldedText) intensities[workload].emplace_back(intensity->value, host);
    }
  }
  std::map<HostReport*, std::vector<Outlier>> outliers;
  for (auto& [workload, hosts] : intensities) FindOutliers(workload, std::move(hosts), outliers);
  for (auto& [host, own] : outliers) *host->report.add_rows() = SlowHostFinding(*host, std::move(own), asked);
}

// Costs of different sources do not add up, so each group of sources weighs as much as it has hosts.
void ScaleToFleet(const std::vector<HostReport*>& group, size_t all_hosts) {
  double all_cost = 0;
  const auto cost_of = [](const HostReport* host) {
    return static_cast<double>(TotalOf(*host).CostWithin(TotalOf(*host)));
  };
  for (const HostReport* host : group) all_cost += cost_of(host);
  for (HostReport* host : group) {
    const double weight = Ratio(cost_of(host), all_cost) * Ratio(group.size(), all_hosts);
    for (Finding& finding : *host->report.mutable_rows()) {
      finding.set_share(weight * finding.share());
      finding.set_share_error(weight * finding.share_error());
      for (Site& site : *finding.mutable_sites()) site.set_share(weight * site.share());
      finding.add_hosts(host->name);
    }
  }
}

void JoinFindings(std::vector<HostReport>& hosts, v1::ExplainReport& fleet) {
  google::protobuf::RepeatedPtrField<Finding> all;
  for (HostReport& host : hosts) {
    for (Finding& finding : *host.report.mutable_rows()) *all.Add() = std::move(finding);
  }
  KeepTop(all, 0, [](const Finding& finding) { return finding.share(); });
  std::map<std::tuple<std::string, std::string, std::string, std::string, std::string>, Finding*> joined;
  for (Finding& finding : all) {
    // A heap line's offset differs from host to host, and the function that waits for it does not.
    const bool is_line = std::ranges::any_of(finding.sites(), &Site::has_line_offset);
    const std::string place = finding.where().substr(0, is_line ? finding.where().find("+0x") : std::string::npos);
    const bool needs_function = place.size() < finding.where().size();
    const std::string detail =
        finding.kind() == kind::kHazard ? finding.advice() : (needs_function ? CostliestFunction(finding) : "");
    Finding*& first = joined[{finding.kind(), finding.workload(), finding.cost(), place, detail}];
    if (first == nullptr) {
      *(first = fleet.add_rows()) = std::move(finding);
      continue;
    }
    AddShare(finding, *first);
    if (std::ranges::count(first->hosts(), finding.hosts(0)) == 0) first->add_hosts(finding.hosts(0));
  }
}

void JoinSummaries(const std::vector<HostReport>& hosts, size_t sources, v1::Summary& sum) {
  sum = std::ranges::max_element(hosts, {}, [](const HostReport& each) {
          return each.report.summary().total().samples();
        })->report.summary();
  sum.clear_ledger();
  sum.clear_gaps();
  sum.clear_history();
  sum.clear_row_samples();
  sum.set_hosts(hosts.size());
  v1::Source& source = *sum.mutable_source();
  source.set_host(absl::StrCat(hosts.size(), hosts.size() == 1 ? " host" : " hosts"));
  source.clear_warnings();
  source.clear_cpus();
  source.clear_cpus_online();
  Measures total;
  std::map<std::string, std::vector<std::string>> warned_hosts;
  for (const HostReport& host : hosts) {
    const v1::Source& own = SourceOf(host);
    *sum.mutable_ledger() += host.report.summary().ledger();
    total += TotalOf(host);
    source.set_cpus(source.cpus() + own.cpus());
    source.set_cpus_online(source.cpus_online() + own.cpus_online());
    source.set_simulated(source.simulated() || own.simulated());
    if (own.period() != source.period()) source.clear_period();
    if (own.recording() != source.recording()) source.set_recording("recordings");
    for (const std::string& warning : own.warnings()) warned_hosts[warning].push_back(host.name);
  }
  *sum.mutable_total() = ToProto(sources > 1 ? Measures{{.samples = total.samples}, {}} : total);
  for (const auto& [warning, names] : warned_hosts) source.add_warnings(absl::StrCat(ListText(names), ": ", warning));
}

}  // namespace

v1::ExplainReport JoinHosts(std::vector<HostReport> hosts, const v1::QueryRequest& asked) {
  std::ranges::sort(hosts, {}, &HostReport::name);
  for (const std::vector<HostReport*>& peers : GroupsOf(hosts, /*by_processor=*/true)) AddSlowHosts(peers, asked);
  const std::vector<std::vector<HostReport*>> groups = GroupsOf(hosts, /*by_processor=*/false);
  for (const std::vector<HostReport*>& group : groups) ScaleToFleet(group, hosts.size());

  v1::ExplainReport fleet;
  JoinFindings(hosts, fleet);
  JoinSummaries(hosts, groups.size(), *fleet.mutable_summary());
  std::map<std::string, std::vector<std::string>> noted_hosts;
  for (const HostReport& host : hosts) {
    for (const v1::ExplainReport::Change& change : host.report.changes())
      (*fleet.add_changes() = change).set_host(host.name);
    for (const std::string& note : host.report.notes()) noted_hosts[note].push_back(host.name);
  }
  for (const auto& [note, names] : noted_hosts) fleet.add_notes(absl::StrCat(ListText(names), ": ", note));
  if (groups.size() > 1)
    fleet.add_notes(
        "The hosts have different sources, whose costs do not add up. Each source weighs as much as it has hosts.");
  return fleet;
}

}  // namespace memd
