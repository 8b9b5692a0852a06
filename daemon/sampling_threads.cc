#include "daemon/sampling_threads.h"

#include <pthread.h>

#include <utility>

#include "daemon/kernel/memory.h"
#include "daemon/sample_listing.h"
#include "daemon/sources/code/recorded_rules.h"

namespace memd {
namespace {

Plan DaemonPlan(size_t worker_bytes, const SampleTap& tap, uint32_t detail_rate, Finder& finder) {
  Plan plan = WindowPlanWithSecret(detail_rate);
  if (!finder.is_live()) plan.open_frame_rules = FrameRulesFrom(finder);
  PlanListing(worker_bytes, tap, plan);
  return plan;
}

}  // namespace

SamplingThreads::SamplingThreads(Source& source, Finder& finder, CpuMeter& meter, Retention& retention, Served& served,
                                 Options options)
    : options_(std::move(options)),
      is_live_(finder.is_live()),
      served_(served),
      meter_(meter),
      retention_(retention),
      memory_(served.memory_budget_bytes),
      plan_(DaemonPlan(memory_.tallies / options_.threads, served.tap, options_.detail_rate, finder)),
      pipeline_(plan_, source,
                {.threads = options_.threads,
                 .max_tally_bytes = memory_.tallies,
                 .meter = &meter,
                 .max_mapping_bytes = memory_.mappings}),
      handoff_({.may_wait = !is_live_,
                .max_bytes = 2 * memory_.queue,
                .exact_tables = kExactWindowTables,
                .listed_words = plan_.listing.value().words()}),
      symbolizer_(finder, memory_.symbols),
      assembler_(plan_, symbolizer_, {retention.max_window_bytes(), memory_.open_windows}),
      store_thread_(is_live_ ? std::jthread(&SamplingThreads::RunStore, this) : std::jthread()),
      naming_thread_(&SamplingThreads::RunNaming, this),
      pipeline_thread_(&SamplingThreads::RunPipeline, this) {}

SamplingThreads::~SamplingThreads() { pipeline_.Stop(); }

void SamplingThreads::RunPipeline() {
  pthread_setname_np(pthread_self(), "memd-sample");
  const absl::Status status = pipeline_.Run([this](Delivery delivery) {
    handoff_.Send(std::move(delivery));
    return absl::OkStatus();
  });
  handoff_.Close();
  if (!status.ok()) options_.on_failure(status);
}

void SamplingThreads::RunNaming() {
  pthread_setname_np(pthread_self(), "memd-name");
  while (const std::unique_ptr<Delivery> delivery = handoff_.Receive()) {
    // A replay that is stopped has read a part of the coming seconds. The next run will store them whole.
    if (!is_live_ && served_.stopping) continue;
    if (!options_.host.empty()) delivery->source.set_host(options_.host);
    // Each part keeps to its share of the budget, but the shares do not all fit at once. In a burst, much of the excess
    // is memory that has just been freed.
    int64_t spare_bytes = SpareMemory(served_.memory_budget_bytes);
    if (spare_bytes < 0) {
      TrimAllocator();
      spare_bytes = SpareMemory(served_.memory_budget_bytes);
    }
    symbolizer_.LimitGrowth(spare_bytes);
    if (spare_bytes < 0) DropListed(plan_.listing.value().words(), *delivery);
    assembler_.Add(*delivery, [this](Window window) { File(std::move(window)); });
    PublishListed(*delivery, plan_, symbolizer_, served_.tap);
    options_.on_filed(*delivery);
    meter_.ChargeThisThread();
  }
  served_.history.End();
  if (!is_live_) retention_.Work();
}

void SamplingThreads::File(Window window) {
  if (!is_live_ && !options_.mark(window)) return served_.history.Skip(window);
  options_.on_window(window);
  served_.history.Append(std::move(window));
  if (!is_live_) retention_.Work();  // A replay can wait for the disk, and must not outrun it.
}

void SamplingThreads::RunStore() {
  pthread_setname_np(pthread_self(), "memd-store");
  while (retention_.Work(absl::Hours(1))) meter_.ChargeThisThread();
}

}  // namespace memd
