// Adds the keys that come from debug information to any backend, by asking it for offsets instead.

#pragma once

#include <string>

#include "client/debug/debug_keys.h"
#include "profile/analysis/type_profile.h"
#include "profile/query/forwarding_backend.h"

namespace memd {

class DebugBackend final : public ForwardingBackend, public TypeProfiler {
 public:
  // `inner` must outlive it.
  DebugBackend(Backend& inner, std::string symfs) : ForwardingBackend(inner), keys_(std::move(symfs)) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;
  void Expect(const v1::QueryRequest& request, uint32_t slices) override;
  absl::StatusOr<TypeProfiles> ProfileTypes(const v1::QueryRequest& query, const std::string& name) override;

  DebugKeys& keys() { return keys_; }

 private:
  DebugKeys keys_;
};

}  // namespace memd
