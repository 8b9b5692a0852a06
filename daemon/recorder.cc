#include "daemon/recorder.h"

#include <pthread.h>

#include <random>
#include <utility>

#include "daemon/naming/namer.h"

namespace memd {
namespace {


// For one second on one thread, and no more than a quarter of what its tallies may take.
Plan PlanWithListing(size_t worker_bytes, const SampleTap& tap, uint32_t detail_rate) {
  Plan plan = WindowPlan(detail_rate);
  std::random_device random;
  for (uint64_t& word : plan.secret) word = uint64_t{random()} << 32 | random();
  KeyList keys;
  for (const Key& key : AllKeys()) {
    if (key.is_counted()) keys.push_back(&key);
  }
  plan.max_listed = worker_bytes / 4 / (8 * plan.listing.emplace(keys).words());
  plan.wants_listing = [&tap] { return tap.has_readers(); };
  return plan;
}

}  // namespace

Recorder::Recorder(Source& source, Finder& finder, CpuMeter& meter, Keeper& keeper, Served& served, Options options)
    : options_(std::move(options)),
      is_live_(finder.is_live()),
      served_(served),
      meter_(meter),
      keeper_(keeper),
      memory_(served.memory_budget_bytes),
      plan_(PlanWithListing(memory_.tallies / options_.threads, served.tap, options_.detail_rate)),
      pipeline_(plan_, source,
                {.threads = options_.threads,
                 .max_tally_bytes = memory_.tallies,
                 .meter = &meter,
                 .watched = WatchList(WatchList::kUsualCapacity, absl::ToUnixMicros(served.started)),
                 .max_mapping_bytes = memory_.mappings}),
      handoff_({.may_wait = !is_live_, .max_bytes = 2 * memory_.queue, .exact_tables = kExactWindowTables}),
      symbolizer_(finder, memory_.symbols),
      assembler_(plan_, symbolizer_, {keeper.max_window_bytes(), memory_.open_windows}),
      keeper_thread_(is_live_ ? std::jthread(&Recorder::RunKeeper, this) : std::jthread()),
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
    if (!is_live_ && served_.stopping) continue;
    if (!options_.host.empty()) delivery->source.set_host(options_.host);
    assembler_.Add(*delivery, [this](Window window) { File(std::move(window)); });
    PublishSamples(*delivery);
    options_.on_filed(*delivery);
    meter_.ChargeThisThread();
  }
  served_.history.End();
  if (!is_live_) keeper_.Work();
}

void Recorder::File(Window window) {
  if (!is_live_ && !options_.mark(window)) return served_.history.Skip(window);
  options_.on_window(window);
  served_.history.Append(std::move(window));
  if (!is_live_) keeper_.Work();  // A replay can wait for the disk, and must not outrun it.
}

void Recorder::RunKeeper() {
  pthread_setname_np(pthread_self(), "memd-store");
  while (keeper_.Work(absl::Hours(1))) meter_.ChargeThisThread();
}

void Recorder::PublishSamples(const Delivery& delivery) {
  SampleTap::Batch batch{.tables = {}, .settled = delivery.settled};
  const KeyPacker& packer = plan_.listing.value();
  for (const Tally& tally : delivery.tallies) {
    const size_t rows = tally.listed.size() / packer.words();
    // Names take far more memory than what they stand for, so they are not made for nobody.
    const bool is_wanted = rows > 0 && served_.tap.HasRoomAfter(batch.rows);
    batch.skipped += tally.unlisted + (is_wanted ? 0 : rows);
    if (!is_wanted) continue;
    SampleNamer namer(packer, symbolizer_);
    batch.tables.push_back(std::make_shared<Table>(std::move(namer.Name(tally.listed, delivery.catalog))));
    batch.rows += rows;
  }
  served_.tap.Publish(batch);
}

}  // namespace memd
