// The base of a backend that wraps another one. It passes every call on, so a wrapper overrides only what it changes.

#pragma once

#include "profile/query/backend.h"

namespace memd {

class ForwardingBackend : public Backend {
 public:
  // `inner` must outlive it.
  explicit ForwardingBackend(Backend& inner) : inner_(inner) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override { return inner_.Query(request, sink); }
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override { return inner_.Watch(request, sink); }
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override {
    return inner_.ListSamples(request, sink);
  }
  absl::Status Snapshot(const v1::SnapshotRequest& request, BytesSink sink) override {
    return inner_.Snapshot(request, sink);
  }
  absl::StatusOr<v1::Status> GetStatus() override { return inner_.GetStatus(); }
  void Expect(const v1::QueryRequest& request, uint32_t slices) override { inner_.Expect(request, slices); }
  std::vector<v1::MissingHost> VisitHosts(const v1::QueryRequest& request, HostVisitor visit) override {
    return inner_.VisitHosts(request, visit);
  }
  void Cancel() override { inner_.Cancel(); }
  bool HasAddresses() const override { return inner_.HasAddresses(); }
  bool HasManyHosts() const override { return inner_.HasManyHosts(); }
  absl::Time Now() const override { return inner_.Now(); }

 protected:
  Backend& inner() const { return inner_; }

 private:
  Backend& inner_;
};

}  // namespace memd
