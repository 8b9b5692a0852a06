// Prints findings in the format that was asked for, and judges them for --fail-on. `explain` and `run` both end here.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/commands/question.h"
#include "client/explain/findings.h"

namespace memd {

// The value of --fail-on that stands for every kind.
inline constexpr absl::string_view kAnyKind = "any";

struct ExplainOptions {
  FindingsOptions findings = {};
  std::vector<std::string> fail_on = {};
  // Goes in front of each finding's command, if that needs something done first.
  std::string before_commands = {};
};

// Returns the exit status, which is not 0 if there is a finding of a kind in `fail_on`.
absl::StatusOr<int> WriteFindings(const ExplainOptions& options, const Question& question, DebugBackend& backend,
                                  Console& console);

}  // namespace memd
