// Chooses among the types that one address has.

#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "client/debug/value_facts.h"

namespace memd {

// For an access of `bytes`. Null if no type explains it, or if the types contradict each other. `depth_of`
// gives the depth of the innermost scope in which a variable has that type at this instruction, or 0.
const Pointee* LikeliestPointee(std::span<const Pointee> pointees, uint64_t bytes, FactRules& rules,
                                absl::FunctionRef<int(const DataType&)> depth_of);

}  // namespace memd
