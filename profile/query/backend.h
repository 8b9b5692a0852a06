// The questions of memd.v1, whoever answers them: a daemon across gRPC, a recording or a snapshot.

#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "profile/query/listing.h"
#include "profile/query/query.h"
#include "proto/memd.pb.h"

namespace memd {

using WatchSink = absl::FunctionRef<absl::Status(const v1::WatchResponse&)>;
using BytesSink = absl::FunctionRef<absl::Status(absl::string_view)>;

inline constexpr uint32_t kMaxSlices = 1000;

// INVALID_ARGUMENT means that the request is at fault. A sink's error ends a call, and is what it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) = 0;
  virtual absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) = 0;
  virtual absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) = 0;
  virtual absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) = 0;
  virtual absl::StatusOr<v1::Status> GetStatus() = 0;

  // Announces a coming Query(), or with `slices` a coming Watch(), so that a recording can count for several questions
  // in one pass. It changes no answer. Any later question over the same times gains if its keys and its filters' keys
  // are among this one's, so a filter whose value is not known yet can be announced as a key.
  virtual void Expect(const v1::QueryRequest& /*request*/, uint32_t /*slices*/) {}

  // From another thread: ends the call in progress, if that waits for someone else, and any later one.
  virtual void Cancel() {}

  // Whether it can tell keys such as `daddr`.
  virtual bool HasAddresses() const { return false; }
  // Whether answers add up several hosts, among which a process or a line is told apart only with the key `host`.
  virtual bool HasManyHosts() const { return false; }
  // For a backend that HasManyHosts(): calls `visit` for each host that the filters of `request` allow, on many threads
  // at once. Returns the hosts that could not be asked, or for which `visit` failed.
  using HostVisitor =
      absl::FunctionRef<absl::Status(const std::string& name, const std::string& target, Backend& host)>;
  virtual std::vector<v1::MissingHost> VisitHosts(const v1::QueryRequest& /*request*/, HostVisitor /*visit*/) {
    return {};
  }
  // What a time of day is the latest before.
  virtual absl::Time Now() const { return absl::Now(); }

 protected:
  static absl::Status NoCursors() {
    return absl::InvalidArgumentError("only a daemon has cursors; use --since on a file");
  }
};

}  // namespace memd
