// Finds the code behind findings: their functions, the instructions within those, and who calls them.

#pragma once

#include <map>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "profile/explain/survey.h"

namespace memd {

// By symbol.
using FunctionCosts = std::map<std::string, Measures>;

// Gives the finding a site for each of the costliest functions. They divide its share as they divide their own cost.
void AddFunctions(const FunctionCosts& functions, Finding& finding);

// Replaces each site that is a whole function by that function's instructions that miss the caches.
absl::Status FindMissingInstructions(const Survey& survey, std::span<Finding> findings);
inline constexpr absl::string_view kInstructionKeys = "workload,symbol,code,binary,op,mem,hops,snoop";

// Where the source has call stacks, says for whom each finding's costliest function works.
absl::Status FindCallers(const Survey& survey, std::span<Finding> findings);

}  // namespace memd
