// Asks a daemon over gRPC.

#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "base/tls.h"
#include "profile/query/backend.h"

namespace grpc {
class Channel;
class ChannelCredentials;
class ClientContext;
}  // namespace grpc

namespace memd {

inline bool IsUnixTarget(const std::string& target) { return target.starts_with("unix:"); }

// For any number of clients. The files are read again when they change.
std::shared_ptr<grpc::ChannelCredentials> ClientTls(const TlsFiles& files);
absl::Status NeedsTls();

// Connects on first use, and again after a failure. Errors name the cause and the remedy.
class DaemonClient final : public Backend {
 public:
  struct Options {
    // For each call, other than a stream that follows the windows.
    absl::Duration timeout;
    std::shared_ptr<grpc::ChannelCredentials> tls = {};  // Is needed for TCP.
    // If set, a time `ago` counts back from this moment, however much later a question is asked.
    std::optional<std::chrono::steady_clock::time_point> now = {};
  };

  // `target` is "unix:PATH" or "HOST:PORT".
  explicit DaemonClient(std::string target, Options options = {absl::InfiniteDuration(), nullptr, std::nullopt})
      : target_(std::move(target)), options_(std::move(options)) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::StatusOr<v1::Status> GetStatus() override;
  void Cancel() override;

  absl::Status Collect(const v1::CollectRequest& request,
                       absl::FunctionRef<absl::Status(const v1::CollectResponse&)> sink);

  // These need the admin socket.
  absl::Status PauseFor(absl::Duration length);
  // Runs `work` once the PMU is free. The pause ends with it, or with this process.
  absl::Status PauseDuring(absl::FunctionRef<void()> work);
  absl::Status Boost(const v1::BoostRequest& request);

 private:
  absl::Status Connect();
  // `is_open_ended` is for a stream that is to follow new windows.
  v1::QueryRequest AsOfNow(v1::QueryRequest request, bool is_open_ended) const;
  // Connects, runs `call`, and explains its failure.
  absl::Status Call(absl::FunctionRef<absl::Status(grpc::ClientContext&)> call, bool has_timeout = true);
  absl::Status Explain(const absl::Status& status);

  const std::string target_;
  const Options options_;
  std::shared_ptr<grpc::Channel> channel_;

  Mutex mutex_;
  grpc::ClientContext* context_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Of the call in progress.
  bool is_cancelled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace memd
