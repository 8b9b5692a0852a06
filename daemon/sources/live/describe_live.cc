#include "daemon/sources/live/describe_live.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/printable.h"
#include "daemon/sources/describe.h"
#include "profile/schema/abilities.h"

namespace memd {

v1::Source DescribeLive(const CpuSet& cpus, const Machine& machine, const Topology& topology) {
  const SamplingPlan& plan = cpus.plan();
  const perf::Processor& processor = machine.processor();
  const CpuSet::Coverage coverage = cpus.coverage();
  v1::Source source;
  source.set_kind(plan.kind);
  source.set_host(Printable(machine.host_name()));
  source.set_processor(Printable(machine.processor_name()));
  source.set_cpus(static_cast<uint32_t>(coverage.sampled));
  source.set_cpus_online(static_cast<uint32_t>(coverage.online));
  source.set_period(cpus.period());
  source.set_latency_kind(LatencyKind(plan.kind, processor));
  source.set_min_latency_cycles(plan.min_latency_cycles);
  const auto core_reports_hitm = [](const auto& entry) { return entry.second.ReportsHitm(); };
  source.set_reports_hitm(plan.method == SamplingPlan::Method::kPmu &&
                          (processor.ReportsHitm() || std::ranges::any_of(plan.spe_cores, core_reports_hitm)));
  source.set_lacks_watchpoints(cpus.lacks_watchpoints());
  source.set_counts_all_loads(plan.CountsAllLoads());
  source.set_has_stacks(plan.has_stacks);
  FillAbilities(source);
  for (const SamplingPlan::Unit& unit : plan.units) {
    for (const EventPlan& event : unit.events) source.add_events(event.name);
  }
  for (const std::vector<std::string>& warnings : {plan.warnings, cpus.Warnings()}) {
    for (const std::string& warning : warnings) source.add_warnings(warning);
  }
  for (const std::string& node : topology.NodesWithoutCpus()) source.add_nodes_without_cpus(node);
  return source;
}

}  // namespace memd
