// The daemon's working threads: one runs the pipeline, one names its tallies and files the windows, and one stores
// them.

#pragma once

#include <cstdint>
#include <functional>
#include <thread>

#include "daemon/history/assembler.h"
#include "daemon/history/keeper.h"
#include "daemon/kernel/cpu_meter.h"
#include "daemon/naming/symbolizer.h"
#include "daemon/pipeline/handoff.h"
#include "daemon/pipeline/pipeline.h"
#include "daemon/serve/served.h"
#include "daemon/sources/live/scout.h"

namespace memd {

// How --memory-budget is spent. The rest is for the program itself, ordinary processes, and queries.
struct MemoryShares {
  explicit MemoryShares(uint64_t budget)
      : history(budget * 20 / 100),
        symbols(budget * 25 / 100),
        tallies(budget * 8 / 100),
        open_windows(budget * 10 / 100),
        queue(budget * 8 / 100),
        mappings(budget * 20 / 100) {}

  size_t history, symbols, tallies, open_windows, queue, mappings;
};

class Recorder {
 public:
  struct Options {
    size_t threads = 1;
    uint32_t detail_rate = 0;  // As in a Plan.
    Scout* scout = nullptr;    // Is told which processes are sampled.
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
  Recorder(Source& source, Finder& finder, CpuMeter& meter, Keeper& keeper, Served& served, Options options);
  ~Recorder();

 private:
  void RunPipeline();
  void RunNaming();
  void RunKeeper();
  void File(Window window);
  void PublishSamples(const Delivery& delivery);

  const Options options_;
  const bool is_live_;
  Served& served_;
  CpuMeter& meter_;
  Keeper& keeper_;
  const MemoryShares memory_;
  const Plan plan_;
  Pipeline pipeline_;
  Handoff handoff_;
  Symbolizer symbolizer_;
  Assembler assembler_;
  std::jthread keeper_thread_;
  std::jthread naming_thread_;
  std::jthread pipeline_thread_;
};

}  // namespace memd
