// Chooses among the types that one address has.

#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "client/debug/value_facts.h"

namespace memd {

// The paths for an access of `bytes`, or null if no type explains it or the types contradict each other. `depth_of`
// gives the depth of the innermost scope in which a variable has that type at this instruction, or 0.
const MemberPaths* LikeliestPaths(std::span<const Pointee> pointees, uint64_t bytes, FactRules& rules,
                                  absl::FunctionRef<int(const DataType&)> depth_of);

}  // namespace memd
