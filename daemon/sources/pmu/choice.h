// Picks the source to sample with.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/kernel/opener.h"
#include "daemon/sources/pmu/diagnosis.h"
#include "daemon/sources/pmu/plan.h"

namespace memd {

inline constexpr absl::string_view kAutoSource = "auto";
// That, and the name of each source.
std::vector<std::string> SourceNames();

struct Choice {
  SamplingPlan plan;
  // Why it is no hardware source, if one was looked for.
  std::optional<Diagnosis> why_not_better;
  // Whether its events open now.
  absl::Status trial;
};

struct SourceRequest {
  // A source's name, or kAutoSource for the best that the machine has.
  std::string kind{kAutoSource};
  SamplingOptions sampling = {};
  uint64_t fixed_period = 0;
  // kAutoSource passes over a PMU that does not work. One that is busy or forbidden it takes only if the caller can
  // wait for that to change.
  bool can_wait = true;
};

absl::StatusOr<Choice> ChooseSource(const SourceRequest& request, const Machine& machine, Opener& opener);

}  // namespace memd
