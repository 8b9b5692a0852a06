// The questions of memd.v1, whoever answers them: a daemon across gRPC, a recording or a snapshot.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/listing.h"
#include "profile/query.h"
#include "proto/memd.pb.h"

namespace memd {

using WatchSink = absl::FunctionRef<absl::Status(const v1::WatchResponse&)>;
using BytesSink = absl::FunctionRef<absl::Status(absl::string_view)>;

// INVALID_ARGUMENT means that the request is at fault. A sink's error ends a call, and is what it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) = 0;
  virtual absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) = 0;
  virtual absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) = 0;
  virtual absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) = 0;
  virtual absl::StatusOr<v1::Status> GetStatus() = 0;

 protected:
  static absl::Status NoCursors() {
    return absl::InvalidArgumentError("only a daemon has cursors; use --since on a file");
  }
};

}  // namespace memd
