// How --memory-budget is spent.

#pragma once

#include <cstddef>
#include <cstdint>

namespace memd {

// Each is in bytes. The rest of the budget is for the program itself, ordinary processes, and queries.
struct MemoryShares {
  explicit MemoryShares(uint64_t budget)
      : history(budget * 20 / 100),
        symbols(budget * 25 / 100),
        tallies(budget * 8 / 100),
        open_windows(budget * 10 / 100),
        queue(budget * 8 / 100),
        mappings(budget * 24 / 100) {}

  size_t history, symbols, tallies, open_windows, queue, mappings;
};

}  // namespace memd
