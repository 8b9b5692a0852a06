// Arm's Statistical Profiling Extension.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/describe.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {
namespace {

// The hardware takes its period in steps of this, counts all operations, and filters afterwards.
constexpr uint64_t kPeriodStep = 256;

std::string Terms(const Pmu& pmu, const SamplingOptions& options) {
  std::string terms = "ts_enable=1";
  const auto add = [&](bool wanted, absl::string_view term, auto value) {
    if (wanted) absl::StrAppend(&terms, ",", term, "=", value);
  };
  const auto mask = [](uint64_t events) { return absl::StrCat("0x", absl::Hex(events)); };
  add(options.jitter && pmu.HasFormat("jitter"), "jitter", 1);
  add(options.physical_addresses, "pa_enable", 1);
  add(options.loads && !options.all_operations, "load_filter", 1);
  add(options.stores && !options.all_operations, "store_filter", 1);
  add(options.branches && !options.all_operations, "branch_filter", 1);
  add(options.min_latency_cycles != 0, "min_latency", options.min_latency_cycles);
  add(options.required_events != 0, "event_filter", mask(options.required_events));
  add(options.excluded_events != 0, "inv_event_filter", mask(options.excluded_events));
  return terms;
}

}  // namespace

absl::StatusOr<SamplingPlan> PlanSpe(const Machine& machine, const SamplingOptions& options) {
  SamplingPlan plan;
  plan.kind = "spe";
  plan.buffers = true;
  plan.min_latency_cycles = options.min_latency_cycles;
  // The interval register holds bits 8 to 31. The first period gives a few thousand samples a second on a busy core.
  plan.period = {
      .least = kPeriodStep, .most = 0xFFFFFF00, .step = kPeriodStep, .initial = Bit(20), .least_steered = Bit(16)};
  std::vector<spe::Core> cores;
  for (const Pmu& pmu : Pmu::List(machine, "arm_spe_")) {
    ASSIGN_OR_RETURN(EventPlan event, SampledEvent(pmu, Terms(pmu, options), 0));
    // The ring of records holds no samples, only notices about the trace.
    event.attr.sample_type = SwitchEvent().sample_type;
    event.attr.flags = perf::flag::kSampleIdAll;
    event.fallbacks.push_back(
        {kNoPhysicalAddresses, [mask = pmu.ConfigMask("pa_enable")](perf::Attr& attr) { attr.config &= ~mask; }});
    const uint64_t type_filters =
        pmu.ConfigMask("load_filter") | pmu.ConfigMask("store_filter") | pmu.ConfigMask("branch_filter");
    event.fallbacks.push_back({"this SPE cannot filter by type, so operations of every type use up the sample rate",
                               [type_filters](perf::Attr& attr) { attr.config &= ~type_filters; }});

    const std::optional<int64_t> filterable = pmu.Capability("event_filter");
    if (filterable &&
        ((options.required_events | options.excluded_events) & ~static_cast<uint64_t>(*filterable)) != 0) {
      return absl::FailedPreconditionError(absl::StrCat(pmu.name(), " cannot filter on all of those events"));
    }
    // Older drivers raise a shorter period to this without a word, which would skew the estimates.
    plan.period.least = std::max<uint64_t>(plan.period.least, pmu.Capability("min_interval").value_or(4096));
    plan.units.push_back({pmu.Cpus(), {std::move(event)}});
    for (const uint32_t cpu : plan.units.back().cpus) {
      cores.push_back(spe::Core::Of(machine.Midr(cpu), filterable.value_or(0), options.spe_table));
      plan.spe_cores[cpu] = cores.back();
    }
  }
  if (plan.units.empty()) return absl::NotFoundError("no Arm SPE");
  if (options.stacks == true)
    return absl::FailedPreconditionError("Arm SPE records no call stacks; leave out --stacks, or use --source timer");
  // A filter keeps few of the operations that the hardware picks, so it can pick more often.
  if (options.is_selective()) plan.period.least_steered = plan.period.least * 4;
  plan.warnings = SpeTableWarnings(cores);
  return plan;
}

}  // namespace memd
