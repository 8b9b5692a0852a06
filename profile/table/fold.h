// Shrinks a table without changing its totals.

#pragma once

#include <cstddef>

#include "profile/table/table.h"

namespace memd {

// About what it takes when serialized.
size_t StoredBytes(const Table& table);

// Keeps the costliest rows that fit in about `max_bytes` when serialized. The rest keep their class (op, level and the
// like), and their workload if it is among the `max_workloads` costliest; their other keys become kFoldedCode.
void Fold(Table& table, size_t max_bytes, size_t max_workloads);

}  // namespace memd
