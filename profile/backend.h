// The questions of memd.v1, whoever answers them: a daemon across gRPC, or a file.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "profile/listing.h"
#include "profile/query.h"
#include "proto/memd.pb.h"

namespace memd {

using WatchSink = absl::FunctionRef<absl::Status(const v1::WatchResponse&)>;

// INVALID_ARGUMENT means that the request is at fault. A sink's error ends a call, and is what it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) = 0;
  virtual absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) = 0;
  virtual absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) = 0;
  virtual absl::StatusOr<v1::Status> GetStatus() = 0;
};

}  // namespace memd
