// Asks a daemon over gRPC.

#pragma once

#include <memory>
#include <string>

#include "absl/time/time.h"
#include "profile/backend.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace memd {

// Connects on first use, and again after a failure. Errors name the cause and the remedy.
class DaemonClient final : public Backend {
 public:
  // `target` is "unix:PATH". `timeout` bounds each call.
  explicit DaemonClient(std::string target, absl::Duration timeout = absl::InfiniteDuration())
      : target_(std::move(target)), timeout_(timeout) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::StatusOr<v1::Status> GetStatus() override;

  // These need the admin socket.
  absl::Status PauseFor(absl::Duration length);
  // Runs `work` once the PMU is free. The pause ends with it, or with this process.
  absl::Status PauseDuring(absl::FunctionRef<void()> work);
  absl::Status Boost(const v1::BoostRequest& request);

 private:
  absl::Status Connect();
  // Connects, runs `call`, and explains its failure.
  absl::Status Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> call);

  const std::string target_;
  const absl::Duration timeout_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace memd
