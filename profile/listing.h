// Turns tables that have a row for each sample into printed rows, in time order.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/selection.h"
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

  void Add(std::shared_ptr<const v1::Table> table);

  // Gives out the samples from before `time_ns`, and those whose time is unknown.
  absl::Status Release(uint64_t time_ns, SamplesSink sink);
  uint64_t released() const { return released_; }

 private:
  struct Batch;
  struct Waiting {
    uint64_t time_ns;
    std::shared_ptr<Batch> batch;
    uint32_t row;
  };

  Listing(Selection selection, bool demangle) : selection_(std::move(selection)), demangle_(demangle) {}

  void Print(const Waiting& sample, v1::Row& row) const;

  Selection selection_;
  bool demangle_;
  std::vector<Waiting> waiting_;
  uint64_t released_ = 0;
  size_t sorted_ = 0;  // How many at the front of `waiting_` are in order.
};

}  // namespace memd
