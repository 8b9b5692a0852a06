// AMD's Instruction-Based Sampling of operations.

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

absl::StatusOr<SamplingPlan> PlanIbs(const Machine& machine, const SamplingOptions& options) {
  const std::vector<Pmu> pmus = Pmu::List(machine, "ibs_op");
  if (pmus.empty()) return absl::NotFoundError("no AMD IBS");
  const Pmu& pmu = pmus.front();
  // IBS cannot filter by type of operation, except that its latency filter lets only loads through.
  const bool has_filter = options.min_latency_cycles != 0;
  absl::Status status = RefuseSpeOptions(options, "ibs");
  status.Update(Refuse(!options.all_operations && (!options.loads || (!options.stores && !has_filter)),
                       "--ops without load and store", "ibs"));
  RETURN_IF_ERROR(status);

  SamplingPlan plan;
  plan.kind = "ibs";
  // The hardware takes multiples of 16 within these limits. The first period gives about 1,000 samples a second on a
  // busy core, and steering may make it 20 times shorter.
  plan.period = {.least = 144, .most = 0x7FFFFF0, .step = 16, .initial = 2'000'016, .least_steered = 100'016};
  // Counting operations rather than cycles picks each with the same chance, however long it takes.
  std::string terms = pmu.HasFormat("cnt_ctl") ? "cnt_ctl=1" : "";
  if (terms.empty()) plan.warnings.emplace_back("IBS counts cycles here, so slow accesses are over-represented");
  if (has_filter) {
    if (options.min_latency_cycles < 128 || options.min_latency_cycles > 2048) {
      return absl::FailedPreconditionError("IBS takes a --min-latency from 128 to 2048");
    }
    absl::StrAppend(&terms, ",ldlat=", options.min_latency_cycles);
    plan.min_latency_cycles = options.min_latency_cycles;
    plan.period.least_steered = 10'000;  // Few operations pass the threshold.
    plan.warnings.emplace_back(
        "with --min-latency IBS restarts its count after each miss of the filter, so only samples and their shares "
        "mean anything, not estimated accesses");
    // On Zen 5 the driver adds its filter for L3 misses. That family also has Zen 6, where it does not.
    plan.warnings.emplace_back(
        "with --min-latency IBS samples no stores, and on Zen 5 only loads that miss L3, however slow a cache hit is");
  }
  // No exclude bit and no precision: most kernels refuse both.
  ASSIGN_OR_RETURN(EventPlan event, SampledEvent(pmu, terms, perf::sample::kRaw));
  AddMemoryFields(options, event);
  plan.units = {{pmu.Cpus(), {std::move(event)}}};
  AddStacks(options, plan);
  return plan;
}

}  // namespace memd
