// The tables that a window is made of. A cube of all keys would not fit, so each has its own.

#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/schema/keys.h"
#include "proto/window.pb.h"

namespace memd {

struct TableType {
  KeyList keys;
  // Its part of a window's bytes, in percent. What it leaves unused goes to the tables after it.
  size_t share;
  // The workloads whose totals survive folding.
  size_t max_workloads = 32;
};

// In order of preference. Every one counts every sample. A stored table names its keys, so this list may change.
const std::vector<TableType>& TableTypes();

// The first so many have no names but the workload's, and so stay small.
inline constexpr size_t kTotalsTables = 3;
// Those of all the others. One table with these can stand in for them.
const KeyList& DetailKeys();

// Of a table's keys, those that are unknown outside contended lines: none, unless it is by `line`.
KeyList LineOnlyKeys(const KeyList& keys);
// Makes them so in `table`, which has `keys` and perhaps more.
void KeepToLines(const KeyList& keys, v1::Table& table);

// The type by `line` has detail for contended lines alone, and so answers only questions about them.
bool Serves(KeySet table, const KeyList& keys);

// The first type that has all of `keys`. The error says which keys go together.
absl::StatusOr<size_t> ChooseTable(const KeyList& keys);

}  // namespace memd
