#include "daemon/sources/pmu/choice.h"

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/sources/pmu/negotiate.h"

namespace memd {
namespace {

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

bool IsUnsupported(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return error == ENOENT || error == EOPNOTSUPP || error == EINVAL || error == ENODATA;
}

}  // namespace

absl::StatusOr<Choice> ChooseSource(absl::string_view kind, const SamplingOptions& options, const Machine& machine,
                                    Opener& opener) {
  const bool is_auto = kind == kAutoSource;
  std::optional<Diagnosis> passed_over;
  for (const SourceKind& source : SourceKinds()) {
    if (!is_auto && source.name != kind) continue;
    absl::StatusOr<SamplingPlan> plan = source.plan(machine, options);
    if (absl::IsNotFound(plan.status())) continue;
    RETURN_IF_ERROR(plan.status());

    const absl::Status trial = Try(*plan, opener);
    const bool is_last_resort = &source == &SourceKinds().back();
    if (is_auto && !is_last_resort && IsUnsupported(trial) && !options.is_selective()) {
      passed_over = ExplainRefusal(trial, machine);
      continue;
    }
    if (is_auto && is_last_resort && !passed_over) passed_over = ExplainMissingPmu(machine);
    return Choice{*std::move(plan), passed_over, trial};
  }
  const absl::StatusOr<Choice> best = ChooseSource(kAutoSource, {}, machine, opener);
  const bool explained = best.ok() && best->why_not_better;
  return absl::NotFoundError(absl::StrCat("this host has no ", kind, " source",
                                          explained ? ": " + best->why_not_better->Text() : "",
                                          ". --source auto takes the best that it has"));
}

}  // namespace memd
