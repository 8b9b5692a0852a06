#include "daemon/pipeline/worker.h"

#include <algorithm>

namespace memd {

Worker::Worker(const Plan& plan, const HostModel& model, const WatchList& watched)
    : batch_(Attributor::WithInputs(Counter::ColumnsOf(plan))), attributor_(model, plan, watched), counter_(plan) {}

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
  uint64_t malformed = 0;
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe::Parser& parser = traces_[chunk.stream].parser;
    spe_decoder_.Decode(*format, parser, rest_, batch_);
    if (rest_.empty() && chunk.cut_off) parser.Interrupt();
    malformed = parser.TakeMalformed();
  } else {
    malformed = sample_decoder_.Decode(*std::get<const perf::EventSet*>(chunk.format), rest_, batch_);
  }
  if (chunk.period != 0) std::fill_n(batch_[Column::kPeriod], batch_.size(), chunk.period);

  const uint64_t* const own_times = batch_[Column::kTime];
  const uint64_t fallback_ns = chunk.time_ns;
  uint64_t first_ns = kUnknown;
  uint64_t last_ns = 0;
  for (size_t i = 0, size = batch_.size(); i < size; ++i) {
    const uint64_t time_ns = own_times[i] == kUnknown ? fallback_ns : own_times[i];
    times_[i] = time_ns;
    first_ns = std::min(first_ns, time_ns);
    last_ns = std::max(last_ns, time_ns);
  }
  latest_ = round_->clock.Wall(batch_.size() == 0 ? fallback_ns : last_ns);
  CountMalformed(malformed);
  attributor_.Attribute(chunk, *round_->topology, times_.data(), batch_);
  counter_.Count(batch_, times_.data(), first_ns, last_ns, round_->clock, list_);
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
