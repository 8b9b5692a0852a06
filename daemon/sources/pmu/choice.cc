#include "daemon/sources/pmu/choice.h"

#include <algorithm>
#include <cerrno>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/pmu/cpu_selection.h"
#include "daemon/sources/pmu/negotiate.h"

namespace memd {
namespace {

using Method = SamplingPlan::Method;

// A CPU's events open all together or not at all, so one that is refused decides.
absl::Status TryUnit(const SamplingPlan::Unit& unit, uint64_t period, uint32_t cpu, Opener& opener) {
  for (EventPlan event : unit.events) {
    event.attr.period = period;
    std::vector<std::string> losses;
    RETURN_IF_ERROR(Negotiate(opener, cpu, event, losses));
  }
  return absl::OkStatus();
}

// Succeeds if the events of some unit open on one of its first few CPUs among `cpus`.
absl::Status Try(const SamplingPlan& plan, const std::vector<uint32_t>& cpus, Opener& opener) {
  constexpr size_t kCpusToTry = 4;
  absl::Status status = absl::FailedPreconditionError("the PMU has none of the CPUs to be sampled");
  for (const SamplingPlan::Unit& unit : plan.units) {
    std::vector<uint32_t> candidates;
    std::ranges::set_intersection(unit.cpus, cpus, std::back_inserter(candidates));
    for (size_t i = 0; i < std::min(candidates.size(), kCpusToTry); ++i) {
      status = TryUnit(unit, plan.period.initial, candidates[i], opener);
      if (status.ok()) return status;
    }
  }
  return status;
}

absl::StatusOr<std::vector<uint32_t>> CpusToSample(const Machine& machine, const std::vector<uint32_t>& wanted) {
  std::vector<uint32_t> cpus = CpuSelection::Of(machine, machine.OnlineCpus(), wanted).sampled;
  if (!cpus.empty() || wanted.empty()) return cpus;
  return absl::FailedPreconditionError(absl::StrCat("none of the CPUs in --cpus is online; this host has ",
                                                    machine.Read("/sys/devices/system/cpu/online")));
}

// KVM guests list Intel's load event, and refuse it with ENXIO.
bool IsUnsupported(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return error == ENOENT || error == EOPNOTSUPP || error == EINVAL || error == ENODATA || error == ENXIO;
}

}  // namespace

std::vector<std::string> SourceNames() {
  std::vector<std::string> names = {std::string(kAutoSource)};
  for (const SourceKind& kind : SourceKinds()) names.emplace_back(kind.name);
  return names;
}

absl::StatusOr<Choice> ChooseSource(const SourceRequest& request, const Machine& machine, Opener& opener) {
  const bool is_auto = request.kind == kAutoSource;
  ASSIGN_OR_RETURN(const std::vector<uint32_t> cpus, CpusToSample(machine, request.sampling.cpus));
  std::optional<Diagnosis> passed_over;
  for (const SourceKind& source : SourceKinds()) {
    if (!is_auto && source.name != request.kind) continue;
    absl::StatusOr<SamplingPlan> plan = source.plan(machine, request.sampling);
    if (absl::IsNotFound(plan.status())) continue;
    RETURN_IF_ERROR(plan.status());
    plan->wanted_cpus = request.sampling.cpus;
    if (is_auto && plan->method != Method::kPmu && !passed_over) passed_over = ExplainMissingPmu(machine);

    if (plan->method == Method::kTimer && request.fixed_period != 0) {
      // A period that was meant as a number of events would make the timer slow every program.
      if (is_auto && request.fixed_period < plan->period.least_steered) continue;
      if (request.fixed_period < plan->period.least) {
        return absl::InvalidArgumentError(absl::StrCat("the timer's --period is in nanoseconds; give at least ",
                                                       plan->period.least, ", or use --rate"));
      }
    }
    const absl::Status trial = Try(*plan, cpus, opener);
    const bool is_last_resort = &source == &SourceKinds().back();
    const bool is_hopeless = IsUnsupported(trial) || (!trial.ok() && !request.can_wait);
    if (is_auto && !is_last_resort && is_hopeless && !request.sampling.is_selective()) {
      if (plan->method == Method::kPmu) passed_over = ExplainRefusal(trial, machine);
      continue;
    }
    return Choice{*std::move(plan), passed_over, trial};
  }
  const absl::StatusOr<Choice> best = ChooseSource({}, machine, opener);
  const bool explained = best.ok() && best->why_not_better;
  return absl::NotFoundError(absl::StrCat("this host has no ", request.kind, " source",
                                          explained ? ": " + best->why_not_better->Text() : "",
                                          ". --source auto takes the best that it has"));
}

}  // namespace memd
