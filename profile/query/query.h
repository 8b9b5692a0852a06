// Adds up tables from any origin, a file's or a daemon's, into the answer to one request.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/query/selection.h"
#include "profile/schema/measures.h"
#include "profile/table/table_builder.h"
#include "proto/memd.pb.h"

namespace memd {

// Takes one part of an answer. An error stops the rest.
using AnswerSink = absl::FunctionRef<absl::Status(const v1::Answer& part, bool last)>;

// The code in `table` of a name as it is printed, so that an answer has one row for each printed value.
Code InternPrinted(absl::string_view value, TableBuilder& table);
// Sends the first `limit` rows, or with 0 all, costliest first.
absl::Status SendRanked(const TableBuilder& table, v1::Summary summary, uint32_t limit, AnswerSink sink);

class Query {
 public:
  // Leaves the time range to the caller, who chooses the tables.
  static absl::StatusOr<Query> Parse(const v1::QueryRequest& request);

  // The keys that a table must have to give the rows, and to give only their total.
  KeyList NeededKeys() const;
  KeyList KeysOfTotal() const;
  bool memory_only() const { return memory_only_; }

  // Adds to the rows and to their total. It may change the codes of `table`.
  void Add(Table& table);
  // The same, where another table has the same samples more exactly but without the rows' keys.
  void Add(Table& for_rows, const Table& for_total);
  // Thins the rows out, if they take more.
  void KeepWithin(size_t max_bytes);

  uint64_t not_memory() const { return not_memory_; }

  // `summary` brings the source, the times and the source's side of the ledger. It uses up the rows.
  absl::Status Finish(v1::Summary summary, AnswerSink sink);

 private:
  // What the filters make of a table.
  struct Matches {
    std::vector<uint32_t> rows;
    Measures total;
    Measures maybe;  // Filtered out by a key that had been folded.
    uint64_t not_memory = 0;
  };

  Query(const v1::QueryRequest& request, Selection selection);

  Matches Match(const Table& table) const;
  void AddTotal(const Matches& matches);
  void AddRows(Table& table, const Matches& matches);
  // One row for each combination of printed values. Sets the summary's account of them.
  TableBuilder Printed(v1::Summary& summary) const;

  v1::QueryRequest request_;
  Selection selection_;
  bool memory_only_;
  bool is_about_lines_;
  bool lists_watched_writes_;
  TableBuilder rows_;
  Measures total_;
  Measures maybe_;
  double missable_in_rows_ = 0;
  uint64_t not_memory_ = 0;
};

}  // namespace memd
