// Explains an answer that the user's filters have left empty, since it would otherwise pass for "nothing is wrong".

#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "client/render/console.h"
#include "profile/query/forwarding_backend.h"

namespace memd {

// A sentence for each filter of `query` that matches no sample, with the nearest values that would. Empty if some
// sample passes them all, or if the backend cannot tell.
std::vector<std::string> WhyNothingMatches(const v1::QueryRequest& query, Backend& backend);
// The same, as warnings.
void NoteIfNothingMatches(const v1::QueryRequest& query, Backend& backend, Console& console);

// Notices when an answer shows that the filters match something, which saves asking about it.
class MatchObserver final : public ForwardingBackend {
 public:
  // `typed` has the user's filters.
  MatchObserver(Backend& inner, v1::QueryRequest typed) : ForwardingBackend(inner), typed_(std::move(typed)) {}

  // A daemon's stream may never end, so `call` comes before the first one starts.
  void BeforeStream(std::function<void()> call) { before_stream_ = std::move(call); }
  bool has_seen_match() const { return has_seen_match_; }

  absl::Status Query(const v1::QueryRequest& request, AnswerSink sink) override;
  absl::Status Watch(const v1::WatchRequest& request, WatchSink sink) override;
  absl::Status ListSamples(const v1::SamplesRequest& request, SamplesSink sink) override;

 private:
  void Observe(const google::protobuf::RepeatedPtrField<v1::Filter>& filters, bool has_samples);
  void StartStream();

  const v1::QueryRequest typed_;
  std::function<void()> before_stream_;
  bool has_seen_match_ = false;
};

}  // namespace memd
