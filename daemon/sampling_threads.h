// The daemon's working threads: one runs the pipeline, one names its tallies and files the windows, and one stores
// them.

#pragma once

#include <cstdint>
#include <functional>
#include <thread>

#include "daemon/history/assembler.h"
#include "daemon/history/retention.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/memory_shares.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/handoff.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/serve/served.h"

namespace memd {

class SamplingThreads {
 public:
  struct Options {
    size_t threads = 1;
    uint32_t detail_rate = 0;  // As in a Plan.
    // For a replay: marks a window with how far that has got. Returns false if an earlier run has stored it.
    std::function<bool(Window&)> mark;
    std::string host;  // If not empty, in place of the source's own.
    // On the naming thread, for each new window.
    std::function<void(const Window&)> on_window;
    // On the naming thread, after each delivery has been filed.
    std::function<void(const Delivery&)> on_filed;
    // On the pipeline's thread, if the source fails.
    std::function<void(const absl::Status&)> on_failure;
  };

  // Starts the threads. The references must outlive it.
  SamplingThreads(Source& source, Finder& finder, CpuMeter& meter, Retention& retention, Served& served,
                  Options options);
  ~SamplingThreads();

 private:
  void RunPipeline();
  void RunNaming();
  void RunStore();
  void File(Window window);

  const Options options_;
  const bool is_live_;
  Served& served_;
  CpuMeter& meter_;
  Retention& retention_;
  const MemoryShares memory_;
  const Plan plan_;
  Pipeline pipeline_;
  Handoff handoff_;
  Symbolizer symbolizer_;
  Assembler assembler_;
  std::jthread store_thread_;
  std::jthread naming_thread_;
  std::jthread pipeline_thread_;
};

}  // namespace memd
