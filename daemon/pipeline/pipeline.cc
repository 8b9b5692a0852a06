#include "daemon/pipeline/pipeline.h"

#include <algorithm>
#include <limits>

#include "base/status_macros.h"
#include "profile/schema/ledger.h"

namespace memd {
namespace {

constexpr int64_t kAllSeconds = std::numeric_limits<int64_t>::max();
// Waking other threads costs more than decoding less than this.
constexpr size_t kMinSharedBytes = size_t{256} << 10;

}  // namespace

Pipeline::Pipeline(const Plan& plan, Source& source, Options options)
    : plan_(plan),
      source_(source),
      max_worker_bytes_(options.max_tally_bytes / options.threads),
      needs_model_(Attributor::NeedsModel(Counter::ColumnsOf(plan))),
      keeps_watch_list_(options.keeps_watch_list),
      meter_(options.meter),
      model_(options.max_mapping_bytes),
      watched_(std::move(options.watched)),
      threads_(options.threads, [this, meter = options.meter](size_t index) {
        workers_[index]->Work(max_worker_bytes_);
        if (meter != nullptr && index != 0) meter->ChargeThisThread();
      }) {
  for (size_t i = 0; i < options.threads; ++i)
    workers_.push_back(std::make_unique<Worker>(plan, model_, watched_, options.threads));
}

void Pipeline::Stop() {
  stop_.store(true, std::memory_order_relaxed);
  source_.Wake();
}

absl::Status Pipeline::Run(Sink sink) {
  for (bool last = false; !last && !stop_.load(std::memory_order_relaxed);) {
    ASSIGN_OR_RETURN(const Round round, source_.NextRound());
    RETURN_IF_ERROR(Process(round, sink));
    source_.TakeFeedback(GatherFeedback(round));
    last = round.last;
  }
  for (const auto& worker : workers_) worker->EndTraces();
  settled_ = absl::InfiniteFuture();
  return Deliver(kAllSeconds, sink);
}

Feedback Pipeline::GatherFeedback(const Round& round) {
  Feedback feedback;
  if (meter_ != nullptr) feedback.cpu_time = meter_->total();
  for (const auto& worker : workers_) {
    worker->attributor().TakeSampledPids(feedback.sampled_pids);
    waits_.TakeAll(worker->attributor().waits());
  }
  if (needs_model_) feedback.pids_to_check = model_.NoteSampled(feedback.sampled_pids, round.ledger_ns);
  feedback.suspect_lines = waits_.Suspects(round.ledger_ns, model_);
  return feedback;
}

void Pipeline::ApplySideBand(const Round& round) {
  if (round.restart) {
    model_.Clear();
    for (const auto& worker : workers_) worker->EndTraces();
  }
  if (!needs_model_) return;
  for (const perf::SideBand& record : round.side_band) model_.Apply(record);
  for (const auto& [time_ns, change] : round.switches) model_.Switch(time_ns, change);
  if (round.census) model_.KeepOnly(round.census->tids, round.census->time_ns);
}

void Pipeline::CountCpuTicks(const Round& round) {
  if (round.cpu_ticks.empty()) return;
  const Catalog::Snapshot catalog = model_.SnapshotCatalog();
  for (const Round::CpuTick& tick : round.cpu_ticks) {
    const ObjectId workload = model_.FindTask(tick.task.pid, tick.task.tid, tick.time_ns).workload;
    if (workload == kNoObject) continue;
    v1::Ledger& ledger = workers_.front()->counter().LedgerAt(round.clock.Wall(tick.time_ns));
    (*ledger.mutable_cpu_ns_by_workload())[(*catalog)[workload]->name] += tick.cpu_ns;
  }
}

absl::Status Pipeline::Process(const Round& round, Sink sink) {
  if (round.clock_jumped) {
    RETURN_IF_ERROR(Deliver(kAllSeconds, sink, /*ends_stretch=*/true));
  }
  ApplySideBand(round);

  const bool list = plan_.listing && plan_.wants_listing();
  for (const auto& worker : workers_) worker->Begin(round, list);
  size_t bytes = 0;
  for (const Chunk& chunk : round.chunks) {
    workers_[chunk.stream % workers_.size()]->Assign(chunk);
    bytes += chunk.size;
  }
  while (true) {
    if (bytes >= kMinSharedBytes) {
      threads_.Run();
    } else {
      for (const auto& worker : workers_) worker->Work(max_worker_bytes_);
    }
    if (std::ranges::all_of(workers_, &Worker::done)) break;
    RETURN_IF_ERROR(Deliver(kAllSeconds, sink));
  }
  for (const auto& worker : workers_) {
    if (!worker->status().ok()) return worker->status();
    if (!keeps_watch_list_) watched_.TakeAll(worker->attributor().contended());
  }
  CountCpuTicks(round);
  model_.Forget(round.forget_before_ns);
  if (round.ledger.ByteSizeLong() > 0)
    workers_.front()->counter().LedgerAt(round.clock.Wall(round.ledger_ns)) += round.ledger;

  const bool new_second = absl::ToUnixSeconds(round.settled) != absl::ToUnixSeconds(settled_);
  settled_ = round.settled;
  if (model_.WantsSweep()) {
    absl::Status status = Deliver(kAllSeconds, sink);
    model_.Sweep();
    return status;
  }
  return plan_.by_second && new_second ? Deliver(absl::ToUnixSeconds(settled_), sink) : absl::OkStatus();
}

absl::Status Pipeline::Deliver(int64_t second, Sink sink, bool ends_stretch) {
  Delivery delivery{{}, model_.SnapshotCatalog(), settled_, source_.Describe(), ends_stretch};
  for (const auto& worker : workers_) worker->TakeTallies(second, delivery.tallies);
  // What remains of the second that is settled in part has not been delivered.
  if (second != kAllSeconds) delivery.settled = absl::FromUnixSeconds(second);
  return sink(std::move(delivery));
}

}  // namespace memd
