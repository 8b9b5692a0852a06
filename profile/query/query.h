// Adds up tables from any origin, a file's or a daemon's, into the answer to one request.

#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/query/selection.h"
#include "profile/schema/measures.h"
#include "profile/table/table.h"
#include "proto/memd.pb.h"

namespace memd {

// Takes one part of an answer. An error stops the rest.
using AnswerSink = absl::FunctionRef<absl::Status(const v1::Answer& part, bool last)>;

// Sends the first `limit` rows, or with 0 all, costliest first.
absl::Status SendRanked(const Table& table, v1::Summary summary, uint32_t limit, AnswerSink sink);

class Query {
 public:
  // Leaves the time range to the caller, who chooses the tables.
  static absl::StatusOr<Query> Parse(const v1::QueryRequest& request);

  // The keys that each table must have.
  KeyList NeededKeys() const;
  bool memory_only() const { return memory_only_; }

  void Add(const v1::Table& table);
  // Folds the cheapest rows, if they take more.
  void KeepWithin(size_t max_bytes);
  uint64_t not_memory() const { return not_memory_; }

  // `summary` brings the source, the times and the source's side of the ledger.
  absl::Status Finish(v1::Summary summary, AnswerSink sink) const;

 private:
  Query(const v1::QueryRequest& request, Selection selection);

  // One row for each combination of printed values.
  Table Printed() const;
  Measures Folded() const;

  v1::QueryRequest request_;
  Selection selection_;
  bool memory_only_;
  Table rows_;
  Measures total_;
  Measures maybe_;  // Filtered out by a key that had been folded.
  size_t bytes_when_folded_ = 0;
  uint64_t not_memory_ = 0;
  uint64_t filtered_ = 0;
};

}  // namespace memd
