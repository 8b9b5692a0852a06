// Turns tables that have a row for each sample into printed rows, in time order.

#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/query/line_printer.h"
#include "profile/query/selection.h"
#include "proto/memd.pb.h"

namespace memd {

using SamplesSink = absl::FunctionRef<absl::Status(const v1::Samples&)>;

class Listing {
 public:
  // Samples wait for earlier ones from other CPUs, but no more than this many. Beyond it the order is approximate.
  static constexpr size_t kMaxWaiting = 400'000;

  static absl::StatusOr<Listing> Parse(const v1::SamplesRequest& request);

  // The keys that each table must have.
  KeyList NeededKeys() const;

  // If it `continues`, it is the last table, with other rows and perhaps more strings.
  void Add(const Table& table, bool continues = false);

  // Gives out the samples from before `time_ns`, and those whose time is unknown.
  absl::Status Release(uint64_t time_ns, SamplesSink sink);
  uint64_t released() const { return released_; }

 private:
  // Lines are printed as they come, while their table is in the cache.
  struct Waiting {
    uint64_t time_ns;
    absl::string_view line;
  };
  struct Block {
    std::string text;
    uint64_t last_ns = 0;
  };

  Listing(Selection selection, LinePrinter::Options options) : selection_(std::move(selection)), options_(options) {}

  void Hold(uint64_t time_ns, absl::string_view line);
  void Sort();

  Selection selection_;
  LinePrinter::Options options_;
  std::optional<LinePrinter> printer_;  // Of the last table.
  std::list<Block> blocks_;
  std::list<Block> spare_blocks_;
  std::vector<Waiting> waiting_;
  std::vector<size_t> run_ends_;  // Of all but the last stretch of `waiting_` that is in order.
  std::vector<Waiting> scratch_;
  uint64_t released_ = 0;
  uint64_t released_ns_ = 0;
};

}  // namespace memd
