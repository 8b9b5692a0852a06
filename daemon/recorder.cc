#include "daemon/recorder.h"

#include <pthread.h>

#include <utility>

#include "daemon/pipeline/namer.h"
#include "profile/table.h"

namespace memd {
namespace {

// For one second on one thread, and no more than a quarter of what its tallies may take.
Plan PlanWithListing(size_t worker_bytes, const SampleTap& tap) {
  Plan plan = WindowPlan();
  KeyList keys;
  for (const Key& key : AllKeys()) keys.push_back(&key);
  plan.max_listed = worker_bytes / 4 / (8 * plan.listing.emplace(keys).words());
  plan.wants_listing = [&tap] { return tap.has_readers(); };
  return plan;
}

}  // namespace

Recorder::Recorder(Source& source, Opener& opener, CpuMeter& meter, Keeper& keeper, Served& served, Options options)
    : options_(std::move(options)),
      served_(served),
      meter_(meter),
      keeper_(keeper),
      memory_(served.memory_budget_bytes),
      plan_(PlanWithListing(memory_.tallies / options_.threads, served.tap)),
      pipeline_(plan_, source, {options_.threads, memory_.tallies, &meter}),
      handoff_({.may_wait = !options_.live, .max_bytes = 2 * memory_.queue, .essential_tables = EssentialTables()}),
      symbolizer_(opener, {options_.live, options_.symfs, memory_.symbols}),
      assembler_(plan_, symbolizer_, {keeper.max_window_bytes(), memory_.open_windows}),
      keeper_thread_(options_.live ? std::jthread(&Recorder::RunKeeper, this) : std::jthread()),
      naming_thread_(&Recorder::RunNaming, this),
      pipeline_thread_(&Recorder::RunPipeline, this) {}

Recorder::~Recorder() { pipeline_.Stop(); }

void Recorder::RunPipeline() {
  pthread_setname_np(pthread_self(), "memd-sample");
  const absl::Status status = pipeline_.Run([this](Delivery delivery) {
    handoff_.Send(std::move(delivery));
    return absl::OkStatus();
  });
  handoff_.Close();
  if (!status.ok()) options_.on_failure(status);
}

void Recorder::RunNaming() {
  pthread_setname_np(pthread_self(), "memd-name");
  while (const std::unique_ptr<Delivery> delivery = handoff_.Receive()) {
    // A replay that is stopped has read a part of the coming seconds. The next run will store them whole.
    if (!options_.live && served_.stopping) continue;
    assembler_.Add(*delivery, [this](Window window) { File(std::move(window)); });
    PublishSamples(*delivery);
    options_.on_filed(*delivery);
    meter_.ChargeThisThread();
  }
  served_.history.End();
}

void Recorder::File(Window window) {
  if (options_.live) return served_.history.Append(std::move(window));
  if (!options_.mark(window)) return served_.history.Skip(window);
  served_.history.Append(std::move(window));
  keeper_.Work();  // A replay can wait for the disk, and must not outrun it.
}

void Recorder::RunKeeper() {
  pthread_setname_np(pthread_self(), "memd-store");
  while (keeper_.Work(absl::Hours(1))) meter_.ChargeThisThread();
}

void Recorder::PublishSamples(const Delivery& delivery) {
  SampleTap::Batch batch{.tables = {}, .settled = delivery.settled};
  for (const Tally& tally : delivery.tallies) {
    batch.skipped += tally.unlisted;
    if (tally.listed.empty()) continue;
    batch.tables.push_back(
        std::make_shared<v1::Table>(NameSamples(tally.listed, plan_.listing.value(), delivery.catalog, symbolizer_)));
    batch.rows += RowCount(*batch.tables.back());
  }
  served_.tap.Publish(batch);
}

}  // namespace memd
