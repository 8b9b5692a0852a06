#include "daemon/sources/live/sampler.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "base/status_macros.h"
#include "daemon/sources/live/ring_sizes.h"

namespace memd {

absl::StatusOr<std::unique_ptr<Sampler>> Sampler::Open(Kernel kernel, const Setup& setup) {
  ASSIGN_OR_RETURN(std::unique_ptr<EventRing> ring,
                   EventRing::Open(kernel, setup.event, setup.cpu, setup.ring_bytes, setup.trace.has_value()));
  std::unique_ptr<Sampler> sampler(new Sampler(kernel, setup, std::move(ring)));
  RETURN_IF_ERROR(sampler->Start(sampler->period_));
  return sampler;
}

Sampler::Sampler(Kernel kernel, const Setup& setup, std::unique_ptr<EventRing> ring)
    : io_(kernel.io),
      cpu_(setup.cpu),
      ring_(std::move(ring)),
      period_(setup.event.attr.period),
      event_period_(period_),
      follows_tasks_(setup.follows_tasks),
      expected_share_(setup.running_share),
      running_share_(setup.running_share),
      trace_(setup.trace) {
  if (setup.event.all_loads) load_scale_.emplace();
  events_.SetProcessor(setup.processor);
  events_.Add(setup.event.attr, {}, setup.event.op);
  if (setup.is_ibs) events_.SetIbsPmu(setup.event.attr.type);
  if (trace_) trace_->clock = perf::ReadTimeConversion(ring_->control());
}

absl::Status Sampler::Stop() {
  return std::exchange(running_, false) ? io_.SetEnabled(ring_->fds().head(), false) : absl::OkStatus();
}

absl::Status Sampler::Start(uint64_t period) {
  if (running_) return absl::OkStatus();
  period_ = period;
  if (ChangesPeriod(period)) {
    event_period_ = EventPeriod(period);
    RETURN_IF_ERROR(io_.SetPeriod(ring_->fds().event, event_period_));
  }
  running_ = true;
  // A full trace would only stop again. Release() starts it once there is room.
  return stuck_ ? absl::OkStatus() : io_.SetEnabled(ring_->fds().head(), true);
}

void Sampler::SetTurn(Turn turn) {
  turn_ = turn;
  running_share_ = expected_share_;
}

bool Sampler::has_new_records() const {
  perf::ControlPage& control = ring_->control();
  return std::atomic_ref(control.data_head).load(std::memory_order_relaxed) != control.data_tail;
}

bool Sampler::has_cramped_trace() const {
  return trace_ && ring_->control().aux_size < RingSizes::kSoundTracePages * io_.page_bytes();
}

absl::Status Sampler::ReadCounts() {
  if (trace_) return absl::OkStatus();  // SPE shares its hardware with nobody, and does not count what it drops.
  ASSIGN_OR_RETURN(const EventCounts counts, io_.Read(ring_->fds().event));
  const EventCounts before = std::exchange(counts_, counts);
  if (load_scale_) {
    ASSIGN_OR_RETURN(const EventCounts all_loads, io_.Read(ring_->fds().all_loads));
    load_scale_->Measure(all_loads.value, counts.value);
  }

  // POWER's driver counts samples of no valid type as lost, whether or not the ring has room.
  const bool ring_had_room = !was_nearly_full_ && !ring_->records().IsNearlyFull();
  if (events_.processor().vendor == perf::Vendor::kPower && ring_had_room) {
    invalid_ += counts.lost - before.lost;
  } else {
    losses_.AddFromCounter(counts.lost - before.lost);
  }
  was_nearly_full_ = false;

  // Counters change hands every few milliseconds, so a shorter stretch says little.
  constexpr uint64_t kLeastMeasuredNs = 100'000'000;
  const uint64_t enabled_ns = counts.enabled_ns - before.enabled_ns;
  const uint64_t running_ns = counts.running_ns - before.running_ns;
  if (follows_tasks_ || enabled_ns < kLeastMeasuredNs) return absl::OkStatus();
  starved_reads_ = running_ns == 0 ? starved_reads_ + 1 : 0;
  if (running_ns != 0) {
    running_share_ = std::min(static_cast<double>(running_ns) / static_cast<double>(enabled_ns), 1.0) *
                     (turn_ == Turn::kKept ? expected_share_ : 1);
  }
  return absl::OkStatus();
}

uint64_t Sampler::Collect(uint64_t now_ns, Round& round, SideBandQueue& side_band) {
  const double period = static_cast<double>(event_period_) * (load_scale_ ? load_scale_->ratio() : 1);
  Chunk chunk{.stream = cpu_,
              .format = &events_,
              .cpu = cpu_,
              .time_ns = now_ns,
              .period = static_cast<uint64_t>(std::llround(period / running_share_))};
  // The notice about a stretch of trace is written before the trace's head moves, so look at that head first.
  const std::optional<perf::Ring::Unread> trace = trace_ ? std::optional(ring_->trace()->Take()) : std::nullopt;
  uint64_t samples = 0;
  for (const Bytes records : ring_->records().TakeRecords()) {
    const uint64_t count = ReadNotices(records, round, side_band);
    if (count == 0) continue;
    samples += count;
    chunk.memory = records.data();
    chunk.size = records.size();
    round.chunks.push_back(chunk);
  }
  round.ledger.set_lost(round.ledger.lost() + losses_.Take());
  round.ledger.set_invalid(round.ledger.invalid() + std::exchange(invalid_, 0));
  return trace ? CollectTrace(*trace, chunk, round) : samples;
}

uint64_t Sampler::ReadNotices(Bytes records, Round& round, SideBandQueue& side_band) {
  uint64_t samples = 0;
  while (const std::optional<perf::Record> record = perf::TakeRecord(records, std::endian::native)) {
    if (record->type == perf::RecordType::kSample) {
      ++samples;
      continue;
    }
    std::optional<perf::SideBand> notice = perf::ParseSideBand(*record, events_);
    if (!notice) continue;
    if (const auto* aux = std::get_if<perf::Aux>(&notice->what)) {
      // The record has the stretch's offset, and then its size.
      noticed_trace_bytes_ += Load<uint64_t>(&record->body[sizeof(uint64_t)], std::endian::native);
      CountAuxFlags(aux->flags, round.ledger);
      marks_.Mark(aux->end_offset, notice->time_ns, (aux->flags & perf::aux::kPartial) != 0);
      stuck_ |= (aux->flags & perf::aux::kTruncated) != 0;
    } else if (const auto* loss = std::get_if<perf::Loss>(&notice->what)) {
      if (!trace_) losses_.Add(*loss, round.ledger);
      stuck_ |= trace_.has_value();  // One of the lost notices may have been of a truncation.
    } else if (std::holds_alternative<perf::Switch>(notice->what)) {
      side_band.Add(*std::move(notice));
    }
  }
  return samples;
}

uint64_t Sampler::CollectTrace(const perf::Ring::Unread& unread, Chunk chunk, Round& round) {
  // The timer may be narrower than 64 bits, and wrap within the daemon's life.
  if (trace_->clock && collected_ns_ != 0) trace_->clock->Advance(chunk.time_ns - collected_ns_);
  collected_ns_ = chunk.time_ns;
  chunk.format = *trace_;
  chunk.position = unread.position;
  for (const Bytes part : {unread.first, unread.second}) {
    if (part.empty()) continue;
    chunk.memory = part.data();
    chunk.size = part.size();
    marks_.Split(chunk, /*may_be_padded=*/false, round.chunks);
    chunk.position += part.size();
  }
  if (!has_context_) Inspect(unread.first);
  // The driver pads the ring when it runs out of room. No notice covers that, and it must not count as samples.
  return std::exchange(noticed_trace_bytes_, 0) / trace_record_bytes_;
}

// Learns from the first few records how large they are and whether they name their thread. The kernel tells neither.
void Sampler::Inspect(Bytes trace) {
  constexpr size_t kEnough = 32;
  spe::Parser parser;
  spe::Record record;
  Bytes rest = trace;
  for (size_t count = 1; count <= kEnough && parser.Next(rest, record); ++count) {
    has_context_ = record[spe::Field::kContext] != kUnknown;
    trace_record_bytes_ = (trace.size() - rest.size()) / count;
  }
}

absl::Status Sampler::Release() {
  was_nearly_full_ |= ring_->records().IsNearlyFull();
  ring_->records().Release();
  if (!trace_) return absl::OkStatus();
  // A trace that finds its ring full when it starts stops without a notice.
  stuck_ |= ring_->trace()->IsNearlyFull();
  ring_->trace()->Release();
  if (!std::exchange(stuck_, false) || !running_) return absl::OkStatus();
  // Some kernels restart a truncated trace only if its event is disabled first.
  absl::Status status = Stop();
  status.Update(Start(period_));
  return status;
}

}  // namespace memd
