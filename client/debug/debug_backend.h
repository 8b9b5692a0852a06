// Adds the keys that come from debug information to any backend, by asking it for offsets instead.

#pragma once

#include <string>

#include "client/debug/debug_keys.h"
#include "profile/query/backend.h"

namespace memd {

class DebugBackend final : public Backend {
 public:
  // `inner` must outlive it.
  DebugBackend(Backend& inner, std::string symfs) : inner_(inner), keys_(std::move(symfs)) {}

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

  DebugKeys& keys() { return keys_; }

 private:
  Backend& inner_;
  DebugKeys keys_;
};

}  // namespace memd
