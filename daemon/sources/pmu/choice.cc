#include "daemon/sources/pmu/choice.h"

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/pmu/negotiate.h"

namespace memd {
namespace {

using Method = SamplingPlan::Method;

// Succeeds if the first event of some unit opens on one of its first few CPUs.
absl::Status Try(const SamplingPlan& plan, Opener& opener) {
  constexpr size_t kCpusToTry = 4;
  absl::Status status = absl::FailedPreconditionError("none of the PMU's CPUs is online");
  for (const SamplingPlan::Unit& unit : plan.units) {
    for (size_t i = 0; i < std::min(unit.cpus.size(), kCpusToTry); ++i) {
      EventPlan event = unit.events.front();
      event.attr.period = plan.period.initial;
      std::vector<std::string> losses;
      status = Negotiate(opener, unit.cpus[i], event, losses);
      if (status.ok()) return status;
    }
  }
  return status;
}

// KVM guests list Intel's load event, and refuse it with ENXIO.
bool IsUnsupported(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return error == ENOENT || error == EOPNOTSUPP || error == EINVAL || error == ENODATA || error == ENXIO;
}

}  // namespace

absl::StatusOr<Choice> ChooseSource(const SourceRequest& request, const Machine& machine, Opener& opener) {
  const bool is_auto = request.kind == kAutoSource;
  std::optional<Diagnosis> passed_over;
  for (const SourceKind& source : SourceKinds()) {
    if (!is_auto && source.name != request.kind) continue;
    absl::StatusOr<SamplingPlan> plan = source.plan(machine, request.sampling);
    if (absl::IsNotFound(plan.status())) continue;
    RETURN_IF_ERROR(plan.status());
    if (is_auto && plan->method != Method::kPmu && !passed_over) passed_over = ExplainMissingPmu(machine);

    if (plan->method == Method::kTimer && request.fixed_period != 0) {
      // A period that was meant as a number of events would make the timer slow every program.
      if (is_auto && request.fixed_period < plan->period.least_steered) continue;
      if (request.fixed_period < plan->period.least) {
        return absl::InvalidArgumentError(absl::StrCat("the timer's --period is in nanoseconds; give at least ",
                                                       plan->period.least, ", or use --rate"));
      }
    }
    const absl::Status trial = Try(*plan, opener);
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
