// Refuses to answer if the user has filtered on what the source cannot tell. An empty answer would pass for "none".

#pragma once

#include <utility>

#include "profile/query/forwarding_backend.h"

namespace memd {

class CheckedBackend final : public ForwardingBackend {
 public:
  // `inner` must outlive it. Only the filters and keys of `typed` are checked, and not those that an analysis adds.
  CheckedBackend(Backend& inner, v1::QueryRequest typed) : ForwardingBackend(inner), typed_(std::move(typed)) {}

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;

 private:
  absl::Status CheckFilters(const v1::Source& source) const;
  absl::Status CheckSums(const v1::Source& source) const;

  const v1::QueryRequest typed_;
};

}  // namespace memd
