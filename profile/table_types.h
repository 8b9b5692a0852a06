// The tables that a window is made of. A cube of all keys would not fit, so each has its own.

#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "profile/keys.h"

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

// A table by `line` has detail for contended lines alone, and so answers only questions about them.
bool Serves(KeySet table, const KeyList& keys);

// The first type that has all of `keys`. The error says which keys go together.
absl::StatusOr<size_t> ChooseTable(const KeyList& keys);

}  // namespace memd
