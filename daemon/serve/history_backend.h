// Answers questions about a stretch of the daemon's history.

#pragma once

#include "daemon/serve/call.h"
#include "profile/query/backend.h"
#include "profile/query/window_query.h"

namespace memd {

struct Period {
  absl::Time since;
  absl::Time until;
};

// Serves one call. It has no single samples or status, and its Watch() takes slices only.
class HistoryBackend final : public Backend {
 public:
  explicit HistoryBackend(const Call& call) : call_(call) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& /*request*/, SamplesSink /*sink*/) override {
    return absl::UnimplementedError("history has no single samples");
  }
  absl::StatusOr<v1::Status> GetStatus() override { return absl::UnimplementedError("history has no status"); }

  // The same for all questions of this call.
  Period PeriodOf(const v1::Moment& since, const v1::Moment& until) const;
  // An answer from a daemon that is not working as it should says so.
  Origin NewOrigin() const;

 private:
  std::vector<WindowPtr> WindowsOf(const v1::Moment& since, const v1::Moment& until, Origin& origin) const;

  const Call& call_;
  const Served& served_ = call_.served();
  const absl::Time now_ = served_.clock.Now();
};

}  // namespace memd
