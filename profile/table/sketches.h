// Two kinds of table would lose their meaning if their cheapest rows were folded, and have rules of their own.

#pragma once

#include <cstddef>
#include <cstdint>
#include <set>

#include "proto/window.pb.h"

namespace memd {

// A value of `hot_range` is a hash of this many bits.
inline constexpr int kRangeHashBits = 24;

// For a table by `line`. A verdict needs the stores, which are cheap, so rows are kept by their line's cost. Rows
// beyond `max_rows` keep their line and offset, if that line is among the costliest.
void FoldLines(size_t max_rows, v1::Table& table);

// For a table by `hot_range`. The costliest regions keep their smallest hashes, which are a sample that is the same in
// every window and so still tells their number after any merging.
void FoldRanges(size_t max_rows, v1::Table& table);

// From the hashes that a region has left.
uint64_t CountRanges(const std::set<uint64_t>& hashes, bool some_are_folded);

}  // namespace memd
