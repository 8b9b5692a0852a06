// A stretch of a host's time: one second, or many added up.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/input.h"
#include "profile/table/table.h"
#include "profile/window/coverage.h"
#include "proto/stored.pb.h"

namespace memd {

// v1::WindowHead explains the fields. The tables stay packed, in memory or in a file, until one is asked for.
struct Window {
  struct Table {
    KeySet keys;
    uint64_t offset;  // Within `body`.
    uint64_t bytes;
  };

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
  std::vector<Table> tables = {};
  std::shared_ptr<Input> body = {};

  // The last multiple of `seconds` that is not after its start.
  int64_t BoundOf(int64_t seconds) const { return coverage.stretches()[0].begin / seconds * seconds; }
  // Whether it has counted the samples of `other`.
  bool Contains(const Window& other) const;
  size_t packed_bytes() const;
  // If its tables are in memory.
  size_t memory_bytes() const { return packed_bytes() + 2 * sizeof(Window); }

  absl::StatusOr<std::string> ReadPacked(const Table& table) const;
  // The first table that has `keys`. If none does, as when an older version stored it, they count as folded.
  absl::StatusOr<v1::Table> Unpack(const KeyList& keys) const;
  // The one that that reads, unless there is none.
  const Table* TableFor(const KeyList& keys) const;

  // Takes a table for each of TableTypes(), one at a time, and folds them to about `max_bytes` before compression.
  // `detail` takes the place of all but those of totals.
  void Pack(absl::FunctionRef<memd::Table(size_t type)> table_of, size_t max_bytes, const v1::Table* detail = nullptr);
};

using WindowPtr = std::shared_ptr<const Window>;

// Adds up windows of one timeline that lie within the same bounds of `length_seconds`. Given one, it thins it out.
// `unreadable` gets any that failed, and the result is then of no use.
Window MergeWindows(std::span<const WindowPtr> windows, int64_t length_seconds, size_t max_bytes,
                    std::vector<WindowPtr>& unreadable);

}  // namespace memd
