// One second of a host. A cube of all keys would not fit, so a window is several tables, each with its own keys.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "profile/keys.h"
#include "proto/window.pb.h"

namespace memd {

struct TableType {
  KeyList keys;
  // Its part of a window's bytes, in percent. What it leaves unused goes to the tables after it.
  size_t share;
  // The workloads whose totals survive folding.
  size_t max_workloads = 32;
};

// In order of preference. Every one counts every sample.
const std::vector<TableType>& TableTypes();

// The first type that has all of `keys`. The error says which keys go together.
absl::StatusOr<size_t> ChooseTable(const KeyList& keys);

struct Window {
  static constexpr absl::Duration kLength = absl::Seconds(1);

  absl::Time start;
  // It adds to a window of the same second that had already closed.
  bool late = false;
  v1::Ledger ledger;
  // A serialized v1::Table for each type, which takes a tenth of the memory. Empty where there are no rows.
  std::vector<std::string> tables;

  absl::Time end() const { return start + kLength; }
  size_t bytes() const;
  v1::Table Unpack(size_t type) const;

  // Takes a table of each type, and folds them to about `max_bytes` in all.
  void Pack(std::vector<v1::Table> unpacked, size_t max_bytes);
  // A copy with less detail.
  Window Thinned(size_t max_bytes) const;
};

}  // namespace memd
