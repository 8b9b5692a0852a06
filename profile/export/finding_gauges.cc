#include "profile/export/finding_gauges.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

namespace memd {
namespace {

// The costliest findings get series. This keeps a host's series bounded however many workloads it runs.
constexpr size_t kMostSeries = 50;

struct Shares {
  double of_workload = 0;
  double of_host = 0;
};

}  // namespace

std::vector<prometheus::MetricFamily> FindingGauges(const v1::ExplainReport& report) {
  std::map<std::pair<std::string, std::string>, Shares> sums;
  for (const v1::ExplainReport::Finding& finding : report.rows()) {
    const std::pair labels(finding.workload(), finding.kind());
    if (sums.size() == kMostSeries && !sums.contains(labels)) continue;
    sums[labels].of_workload += finding.workload_share();
    sums[labels].of_host += finding.share();
  }
  const auto family = [&](const char* name, const char* help, double Shares::* percent) {
    prometheus::MetricFamily gauges{name, help, prometheus::MetricType::Gauge, {}};
    for (const auto& [labels, shares] : sums) {
      prometheus::ClientMetric& metric = gauges.metric.emplace_back();
      metric.label = {{"workload", labels.first}, {"kind", labels.second}};
      metric.gauge.value = std::min(shares.*percent / 100, 1.0);
    }
    return gauges;
  };
  return {family("memd_finding_cost_ratio",
                 "The part of a workload's latency, CPU time or page faults that a kind of problem took in the last 5 "
                 "minutes.",
                 &Shares::of_workload),
          family("memd_finding_host_cost_ratio", "The same as a part of all cost on the host.", &Shares::of_host)};
}

}  // namespace memd
