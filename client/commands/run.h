// `memctl run`.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/commands/question.h"
#include "daemon/engine/command_profiler.h"

namespace memd {

struct RunOptions {
  std::vector<std::string> command;
  CommandProfiler::Options sampling;
  std::string output;  // For a snapshot; empty for none.
  std::vector<std::string> fail_on;
};

// Returns the command's exit status or, if that is 0, that of --fail-on. Fails if the command cannot be sampled, and
// then does not run it.
absl::StatusOr<int> RunAndReport(const RunOptions& options, const Question& question, Console& console);

}  // namespace memd
