// The order of an answer's rows.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "profile/table/table_builder.h"

namespace memd {

// Whether one of its values was not kept. A process that is really called "other" shares that row.
bool IsFolded(const TableBuilder& table, size_t row);

// The first `limit` rows, or all if that is 0: costliest first, and folded ones last. Ties go by value, so that an
// answer does not depend on the order of counting.
std::vector<uint32_t> Ranked(const TableBuilder& table, size_t limit);

}  // namespace memd
