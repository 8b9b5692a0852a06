// Refuses to answer if the user has filtered on what the source cannot tell. An empty answer would pass for "none".

#pragma once

#include <utility>

#include "profile/query/backend.h"

namespace memd {

class CheckedBackend final : public Backend {
 public:
  // `inner` must outlive it. Only the filters and keys of `typed` are checked, and not those that an analysis adds.
  CheckedBackend(Backend& inner, v1::QueryRequest typed) : inner_(inner), typed_(std::move(typed)) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override {
    return inner_.Snapshot(request, sink);
  }
  absl::StatusOr<v1::Status> GetStatus() override { return inner_.GetStatus(); }
  bool HasAddresses() const override { return inner_.HasAddresses(); }
  bool HasManyHosts() const override { return inner_.HasManyHosts(); }
  absl::Time Now() const override { return inner_.Now(); }

 private:
  absl::Status CheckFilters(const v1::Source& source) const;
  absl::Status CheckSums(const v1::Source& source) const;

  Backend& inner_;
  const v1::QueryRequest typed_;
};

}  // namespace memd
