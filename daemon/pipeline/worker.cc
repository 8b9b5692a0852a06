#include "daemon/pipeline/worker.h"

#include <algorithm>

#include "base/hot.h"

namespace memd {
namespace {

MEMD_HOT Counter::Times RangeOf(const uint64_t* times, size_t count) {
  uint64_t first_ns = kUnknown;
  uint64_t last_ns = 0;
  for (size_t i = 0; i < count; ++i) {
    first_ns = times[i] < first_ns ? times[i] : first_ns;
    last_ns = times[i] > last_ns ? times[i] : last_ns;
  }
  return {times, first_ns, last_ns};
}

}  // namespace

Worker::Worker(const Plan& plan, const HostModel& model, const WatchList& watched, size_t threads)
    : all_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan))),
      totals_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan, Counter::Tables::kTotals))),
      thinner_(plan.detail_rate / static_cast<double>(threads)),
      chosen_(all_columns_),
      attributor_(model, plan, watched),
      counter_(plan) {}

void Worker::Begin(const Round& round, bool list) {
  round_ = &round;
  list_ = list;
  chunks_.clear();
  next_ = 0;
  attributor_.Invalidate();
}

void Worker::Work(size_t max_bytes) {
  while (!done() && counter_.bytes() < max_bytes) {
    if (rest_.empty()) OpenChunk(*chunks_[next_++]);
    ProcessBatch(*chunks_[next_ - 1]);
  }
}

void Worker::OpenChunk(const Chunk& chunk) {
  if (chunk.file == nullptr) {
    rest_ = {chunk.memory, chunk.size};
  } else {
    if (file_buffer_.size() < chunk.size) file_buffer_.resize(chunk.size);
    const std::span<uint8_t> buffer = std::span(file_buffer_).first(chunk.size);
    const absl::StatusOr<size_t> size = ReadFully(*chunk.file, chunk.file_offset, buffer);
    status_.Update(size.status());
    if (size.value_or(chunk.size) != chunk.size)
      status_.Update(absl::DataLossError("the file shrank while being read"));
    rest_ = buffer.first(size.value_or(0));
  }
  if (!std::holds_alternative<spe::Format>(chunk.format)) return;
  Trace& trace = traces_[chunk.stream];
  if (trace.position != chunk.position) {
    trace.parser.Interrupt();
    trace.parser.Seek(chunk.position);
  }
  trace.position = chunk.position + chunk.size;
}

void Worker::ProcessBatch(const Chunk& chunk) {
  const bool thins = thinner_.stride() > 1;
  const bool needs_all = !thins || list_;
  uint64_t malformed = 0;
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe::Parser& parser = traces_[chunk.stream].parser;
    batch_.set_wanted(needs_all ? all_columns_ : totals_columns_);
    spe_decoder_.Decode(*format, parser, rest_, batch_);
    if (rest_.empty() && chunk.cut_off) parser.Interrupt();
    if (thins) spe_decoder_.DecodeAgain(*format, thinner_.Choose(batch_.size()), chosen_);
    malformed = parser.TakeMalformed();
  } else {
    batch_.set_wanted(all_columns_);
    if (const auto* events = std::get_if<const perf::EventSet*>(&chunk.format)) {
      malformed = sample_decoder_.Decode(**events, rest_, batch_);
    } else {
      DecodeResolvedSamples(rest_, batch_);
    }
    if (thins) chosen_.Gather(batch_, thinner_.Choose(batch_.size()));
    if (!needs_all) batch_.set_wanted(totals_columns_);
  }
  if (thins && chosen_.size() > 0) Count(chunk, chosen_, Counter::Tables::kDetail);
  Count(chunk, batch_, thins ? Counter::Tables::kTotals : Counter::Tables::kAll);
  CountMalformed(malformed);
}

void Worker::Count(const Chunk& chunk, SampleBatch& batch, Counter::Tables tables) {
  const size_t size = batch.size();
  const bool is_detail = tables == Counter::Tables::kDetail;
  uint64_t* const periods = batch[Column::kPeriod];
  if (chunk.period != 0) std::fill_n(periods, size, chunk.period);
  for (size_t i = 0; is_detail && i < size; ++i) periods[i] *= thinner_.stride();

  const uint64_t* const own_times = batch[Column::kTime];
  Counter::Times times = size == 0 ? Counter::Times{own_times, chunk.time_ns, chunk.time_ns} : RangeOf(own_times, size);
  // Listing overwrites the batch's own.
  if (size > 0 && (times.last_ns == kUnknown || list_)) {
    std::replace_copy(own_times, own_times + size, times_.begin(), kUnknown, chunk.time_ns);
    times = RangeOf(times_.data(), size);
  }
  latest_ = round_->clock.Wall(times.last_ns);
  attributor_.Attribute(chunk, *round_->topology, times.each, batch);
  const size_t rows = counter_.Count(batch, times, round_->clock, list_ && !is_detail, tables);
  thinner_.Note(absl::ToUnixSeconds(latest_), rows, round_->boost);
}

void Worker::EndTraces() {
  for (auto& [stream, trace] : traces_) {
    trace.parser.Interrupt();
    CountMalformed(trace.parser.TakeMalformed());
  }
  traces_.clear();
}

void Worker::CountMalformed(uint64_t count) {
  if (count == 0) return;
  v1::Ledger& ledger = counter_.LedgerAt(latest_);
  ledger.set_malformed(ledger.malformed() + count);
}

}  // namespace memd
