// Picks the source to sample with.

#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/pmu/diagnosis.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

inline constexpr absl::string_view kAutoSource = "auto";

struct Choice {
  SamplingPlan plan;
  // Why it is no hardware source, if one was looked for.
  std::optional<Diagnosis> why_not_better;
  // Whether its events open now.
  absl::Status trial;
};

// `kind` is a source's name, or kAutoSource for the best that the machine has. That passes over a PMU that turns out
// not to work, but not one that is busy or forbidden, which may change.
absl::StatusOr<Choice> ChooseSource(absl::string_view kind, const SamplingOptions& options, const Machine& machine,
                                    Opener& opener);

}  // namespace memd
