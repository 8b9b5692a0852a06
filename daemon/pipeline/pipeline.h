// Drives a source through the workers, round by round.

#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "daemon/host/model.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/pipeline/tally.h"
#include "daemon/pipeline/worker.h"
#include "daemon/pipeline/worker_threads.h"
#include "daemon/sources/source.h"

namespace memd {

// Each round has two phases. First the thread that calls Run() applies the side band to the model. Then the workers
// decode and count, each into tables of its own, while the model stands still.
class Pipeline {
 public:
  struct Options {
    size_t threads = 1;
    // Tallies are delivered early when they take this much in all.
    size_t max_tally_bytes = size_t{32} << 20;
    // Is charged for the threads that the pipeline starts.
    CpuMeter* meter = nullptr;
    // The lines to watch at first, and whether to keep to those.
    WatchList watched{WatchList::kUsualCapacity};
    bool keeps_watch_list = false;
    size_t max_mapping_bytes = HostModel::kDefaultMappingBytes;
  };
  using Sink = absl::FunctionRef<absl::Status(Delivery)>;

  // `plan` and `source` must outlive it.
  Pipeline(const Plan& plan, Source& source, Options options);

  // Returns after the source's last round, an error of the source or the sink, or Stop().
  absl::Status Run(Sink sink);

  // Any thread may call it.
  void Stop();

  WatchList& watched() { return watched_; }
  // Whether the plan's keys depend on side band.
  bool needs_model() const { return needs_model_; }

 private:
  Feedback GatherFeedback(const Round& round);
  void ApplySideBand(const Round& round);
  void CountCpuTicks(const Round& round);
  absl::Status Process(const Round& round, Sink sink);
  // Delivers the tallies of the seconds before `second`.
  absl::Status Deliver(int64_t second, Sink sink, bool ends_stretch = false);

  const Plan& plan_;
  Source& source_;
  const size_t max_worker_bytes_;
  const bool needs_model_;
  const bool keeps_watch_list_;
  CpuMeter* const meter_;
  HostModel model_;
  WatchList watched_;  // It stands still whenever the model does.
  LineWaits waits_;
  std::vector<std::unique_ptr<Worker>> workers_;
  WorkerThreads threads_;
  absl::Time settled_ = absl::InfinitePast();
  std::atomic<bool> stop_ = false;  // A flag that orders nothing.
};

}  // namespace memd
