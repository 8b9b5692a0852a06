// Runs a recording through the pipeline, as often as there are plans, and remembers what one pass tells the next.

#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/input.h"
#include "daemon/engine/engine_options.h"
#include "daemon/naming/finder.h"
#include "daemon/pipeline/pipeline.h"

namespace memd {

class RecordingPasses {
 public:
  // `opened` may be null. It is for a pipe, which can be opened only once. `finder` must outlive this.
  RecordingPasses(EngineOptions options, std::shared_ptr<Input> opened, Finder& finder)
      : options_(std::move(options)), opened_(std::move(opened)), finder_(finder) {}

  // Runs the whole recording through `plan`. Returns its source, its ledger and the times of the samples counted.
  absl::StatusOr<v1::Summary> Run(const Plan& plan, Pipeline::Sink sink);

  // The same for the whole recording, from an earlier pass if there was one. If `next` is going to need the contended
  // lines, this pass finds them too.
  absl::StatusOr<v1::Summary> Survey(const Plan& next = {});

  // A range by the recording's own clock.
  absl::StatusOr<Interval> TimesOf(const v1::Moment& since, const v1::Moment& until);

  bool IsRepeatable() const;

 private:
  absl::StatusOr<v1::Summary> RunOnce(Plan plan, Pipeline::Options& options, Pipeline::Sink sink);
  // A pass of its own finds the contended lines, so that the pass of `plan` has all their samples.
  absl::Status FindLinesFor(const Plan& plan);

  const EngineOptions options_;
  const std::shared_ptr<Input> opened_;
  Finder& finder_;
  std::optional<v1::Summary> whole_;
  std::optional<WatchList> contended_lines_;
};

}  // namespace memd
