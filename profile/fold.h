// Shrinks a table without changing its totals.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "profile/keys.h"
#include "proto/window.pb.h"

namespace memd {

// The indexes of `costs`, of which the first `count` are the costliest, in order.
std::vector<uint32_t> CostliestFirst(std::span<const uint64_t> costs, size_t count);

// Whether folded rows keep their value of `key`: they do their class and their workload.
bool SurvivesFolding(const Key* key);

// Whether a table with these keys is folded by the rules of sketches.h first.
bool HasOwnFolding(const KeyList& keys);

// Keeps the costliest rows that fit in about `max_bytes` when serialized. The rest keep their class (op, level and the
// like), and their workload if it is among the `max_workloads` costliest; their other keys become kFoldedCode.
v1::Table Fold(v1::Table table, size_t max_bytes, size_t max_workloads);

}  // namespace memd
