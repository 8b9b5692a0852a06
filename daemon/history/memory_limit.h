// Keeps the windows that are in memory within their part of the budget.

#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/history/tiers.h"

namespace memd {

size_t MemoryBytes(const TierEntries& tiers);

// `next_sequence` is that of the second to come.
void FitMemory(TierEntries& tiers, size_t max_bytes, uint64_t next_sequence);

}  // namespace memd
