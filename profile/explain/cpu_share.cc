#include "profile/explain/cpu_share.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/list_text.h"

namespace memd {
namespace {

// No source tells the clock. Few busy servers run below 2 GHz, and a faster clock only makes the true share smaller.
constexpr double kCyclesPerSecond = 2e9;
// The timer notes the running task about once a second. Fewer notes than this say too little.
constexpr double kLeastCpuSeconds = 20;
// A workload hardly waits for loads if those that miss L1 take less of its CPU time than this.
constexpr int kUnhinderedPercent = 5;
// Every load takes this long, so a threshold that is no higher leaves none out.
constexpr uint32_t kFastestLoadCycles = 3;

double CpuSeconds(const v1::Summary& summary, const std::string& workload) {
  const auto& times = summary.ledger().cpu_ns_by_workload();
  const auto found = times.find(workload);
  return found == times.end() ? 0 : absl::ToDoubleSeconds(absl::Nanoseconds(found->second));
}

std::optional<double> PercentOfCpuTime(const v1::Summary& summary, const std::string& workload, double cycles) {
  const double seconds = CpuSeconds(summary, workload);
  // The ledger's CPU time is the whole workload's, whatever the filters are.
  const bool has_whole_workloads = std::ranges::all_of(
      summary.filters(), [](const v1::Filter& filter) { return filter.key() == "workload" || filter.key() == "host"; });
  if (seconds < kLeastCpuSeconds || !has_whole_workloads || !summary.source().abilities().absolute_counts() ||
      summary.total().scaled_weight() == 0) {
    return std::nullopt;
  }
  // The lower end of the count of notes, at two standard deviations.
  return 100 * cycles / ((seconds - 2 * std::sqrt(seconds)) * kCyclesPerSecond);
}

double CyclesOf(const v1::Summary& summary, double share) {
  return share / 100 * static_cast<double>(summary.total().scaled_weight());
}

bool IsUnhindered(const v1::Summary& summary, const std::string& workload, const Activity& activity) {
  // What was never sampled may still be as frequent as three samples, and as slow as memory.
  constexpr double kUnseenSamples = 3, kMemoryCycles = 300;
  if (activity.loads.samples == 0) return false;
  const double unseen_cycles = kUnseenSamples * kMemoryCycles * activity.loads.Accesses().value /
                               std::max(activity.loads.EffectiveSamples(), 1.0);
  const double cycles = CyclesOf(summary, activity.past_l1.CostShare(FromProto(summary.total())).high());
  const std::optional<double> percent = PercentOfCpuTime(summary, workload, cycles + unseen_cycles);
  return percent && *percent < kUnhinderedPercent;
}

}  // namespace

std::optional<double> MostOfCpuTime(const v1::Summary& summary, const std::string& workload, double share) {
  return PercentOfCpuTime(summary, workload, CyclesOf(summary, share));
}

void AddCpuShare(const v1::Summary& summary, const Activities& workloads, Finding& finding) {
  // In a fleet, the finding's own share is no longer one of this host's latency.
  const double of_workload = ActivityOf(workloads, finding.workload()).all.CostShare(FromProto(summary.total())).value;
  const std::optional<double> percent = MostOfCpuTime(
      summary, finding.workload(), of_workload * (finding.workload_share() + finding.workload_share_error()) / 100);
  if (!percent) return;
  absl::StrAppend(finding.mutable_what(), " This can take ",
                  *percent < 100 ? absl::StrFormat("up to %.0f%%", std::ceil(*percent)) : "all",
                  " of the workload's CPU time.");
}

std::optional<std::string> NoteOnUnhinderedWorkloads(const v1::Summary& summary, const Activities& workloads,
                                                     const Findings& findings) {
  if (summary.source().min_latency_cycles() > kFastestLoadCycles) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [workload, activity] : workloads) {
    if (workload != kFoldedText && std::ranges::count(findings, workload, &Finding::workload) == 0 &&
        IsUnhindered(summary, workload, activity)) {
      names.push_back(workload);
    }
  }
  if (names.empty()) return std::nullopt;
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return CpuSeconds(summary, name); });
  return absl::StrCat("Loads hardly hold up ", ListText(names), ": those that miss L1 take less than ",
                      kUnhinderedPercent, "% of ", names.size() == 1 ? "its" : "their", " CPU time.");
}

}  // namespace memd
