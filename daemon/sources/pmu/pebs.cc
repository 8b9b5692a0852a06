// Intel's Precise Event-Based Sampling.

#include <algorithm>
#include <ctime>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/kernel/perf_abi.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {
namespace {

// The lowest threshold that the hardware takes. It keeps nearly all loads, so that the shares of levels are true.
constexpr uint32_t kLeastLatency = 3;
// Level 3 needs a counter that loads may not use on some cores.
constexpr int64_t kPrecision = 2;
// All retired loads, on every core from Sandy Bridge on. sysfs has no name for it.
constexpr const char* kAllLoads = "event=0xd0,umask=0x81";

absl::StatusOr<EventPlan> PreciseEvent(const Pmu& pmu, const std::string& terms, Op op,
                                       const SamplingOptions& options) {
  absl::StatusOr<EventPlan> event = SampledEvent(pmu, terms, 0);
  RETURN_IF_ERROR(event.status());
  AddMemoryFields(options, *event);
  AddPageSize(*event);
  event->op = op;
  // The host's PEBS cannot sample a guest anyway. Without this, KVM takes PEBS away from its guests, and refuses to
  // start one with a mediated PMU.
  event->attr.flags |= perf::flag::kExcludeGuest;
  const int64_t precision = std::clamp<int64_t>(pmu.Capability("max_precise").value_or(kPrecision), 1, kPrecision);
  event->attr.flags |= perf::flag::kPrecise.Put(precision);
  event->fallbacks.push_back({"samples may be charged to the instruction after the access", [](perf::Attr& attr) {
                                attr.flags = (attr.flags & ~perf::flag::kPrecise.mask()) | perf::flag::kPrecise.Put(1);
                              }});
  if (op == Op::kLoad && pmu.HasEvent("mem-loads-aux")) {
    ASSIGN_OR_RETURN(const perf::Attr leader, pmu.Encode("mem-loads-aux"));
    event->leader = leader;
  }
  // With a higher threshold the event skips fast loads too, and nothing tells how many of them.
  if (op == Op::kLoad && options.min_latency_cycles <= kLeastLatency) {
    ASSIGN_OR_RETURN(const perf::Attr all_loads, pmu.Encode(kAllLoads));
    event->all_loads = all_loads;
  }
  return event;
}

}  // namespace

absl::StatusOr<SamplingPlan> PlanPebs(const Machine& machine, const SamplingOptions& options) {
  std::vector<Pmu> pmus = Pmu::List(machine, "cpu");
  // A guest that is given no PEBS may still be shown the events.
  std::erase_if(pmus, [](const Pmu& pmu) {
    return !pmu.HasEvent("mem-loads") || !pmu.HasFormat("ldlat") || pmu.Capability("max_precise") == 0;
  });
  if (pmus.empty()) return absl::NotFoundError("no Intel PEBS");
  absl::Status status = RefuseSpeOptions(options, "pebs");
  status.Update(Refuse(options.branches || options.all_operations, "--ops other than load and store", "pebs"));
  RETURN_IF_ERROR(status);

  SamplingPlan plan;
  plan.kind = "pebs";
  // With any clock but its own, the kernel takes an interrupt for each sample. Otherwise it collects up to a thousand
  // in one interrupt, finds that this took too long, and lowers perf_event_max_sample_rate for the whole host.
  // Linux 5.10 would also give the samples times that differ from those of the side band.
  plan.clock_id = CLOCK_MONOTONIC;
  plan.min_latency_cycles = options.loads ? std::max(options.min_latency_cycles, kLeastLatency) : 0;
  // Primes, so that they keep step with no loop. Few loads pass a threshold, so with one the period may be shorter.
  // At the shortest steered period, a core at full speed stays below the kernel's limit of 100,000 samples a second.
  plan.period = {.least = 32, .initial = 1'000'003, .least_steered = options.is_selective() ? 5'003U : 50'021U};
  if (options.loads && options.stores && plan.min_latency_cycles > kLeastLatency) {
    plan.warnings.emplace_back(
        "with --min-latency PEBS samples an unknown part of the slow loads and all stores, so loads and stores do not "
        "compare; --ops load leaves the stores out");
  }
  const std::tuple<bool, std::string, Op> wanted[] = {
      {options.loads, absl::StrCat("mem-loads,ldlat=", plan.min_latency_cycles), Op::kLoad},
      {options.stores, "mem-stores", Op::kStore}};
  for (const Pmu& pmu : pmus) {
    SamplingPlan::Unit& unit = plan.units.emplace_back(pmu.Cpus());
    for (const auto& [is_wanted, terms, op] : wanted) {
      if (!is_wanted) continue;
      if (op == Op::kStore && !pmu.HasEvent(terms)) {
        plan.warnings.push_back(absl::StrCat(pmu.name(), " cannot sample stores"));
        continue;
      }
      ASSIGN_OR_RETURN(EventPlan event, PreciseEvent(pmu, terms, op, options));
      plan.ShareClock(event.attr);
      unit.events.push_back(std::move(event));
    }
    if (unit.events.empty()) plan.units.pop_back();
  }
  AddStacks(options, plan);
  return plan;
}

}  // namespace memd
