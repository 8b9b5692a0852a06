// A stretch of a host's time: one second, or many added up.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/input.h"
#include "profile/table/table.h"
#include "profile/window/coverage.h"
#include "profile/window/roles.h"
#include "proto/stored.pb.h"

namespace memd {

class TableParser;

// One of a window's tables. It stays packed, in memory or in a file, until it is asked for.
struct StoredTable {
  const Role* role;  // Null if this version has no role for it.
  KeySet keys;
  uint64_t kept_samples;
  uint64_t offset;  // Within the window's `body`.
  uint64_t bytes;

  bool Is(Role::Kind kind) const { return role != nullptr && role->kind == kind; }
};

// v1::WindowHead explains the fields.
struct Window {
  static Window OfSecond(int64_t second) { return {.coverage = Coverage({second, second + 1})}; }

  int64_t length_seconds = 1;
  Coverage coverage;  // Never empty.
  bool late = false;
  uint64_t first_sequence = 0;
  uint64_t last_sequence = 0;
  uint64_t parts = 1;
  uint64_t timeline = 0;
  v1::Ledger ledger = {};
  std::shared_ptr<const v1::Source> source = {};
  v1::ReplayMark replay = {};
  std::vector<StoredTable> tables = {};
  std::shared_ptr<Input> body = {};

  const v1::Source& SourceOrEmpty() const { return source == nullptr ? v1::Source::default_instance() : *source; }
  // The last multiple of `seconds` that is not after its start.
  int64_t BoundOf(int64_t seconds) const { return coverage.stretches()[0].begin / seconds * seconds; }
  // Whether it has counted the samples of `other`.
  bool Contains(const Window& other) const;
  size_t packed_bytes() const;
  // If its tables are in memory.
  size_t memory_bytes() const { return packed_bytes() + 2 * sizeof(Window); }

  // The most exact table that has `keys`, or failing that most of them. Null in a window without samples.
  const StoredTable* TableFor(const KeyList& keys) const;
  absl::StatusOr<std::string> ReadPacked(const StoredTable& table) const;
  // With a column for each of `keys`. One that the table lacks is unknown if the source cannot tell it, and else, as
  // when version 1 stored it, counts as folded. The table belongs to `parser`.
  absl::StatusOr<Table*> Unpack(const StoredTable* table, const KeyList& keys, TableParser& parser) const;
  absl::StatusOr<Table> Unpack(const KeyList& keys) const;
};

using WindowPtr = std::shared_ptr<const Window>;

}  // namespace memd
