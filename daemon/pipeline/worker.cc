#include "daemon/pipeline/worker.h"

#include <algorithm>

#include "base/hot.h"

namespace memd {
namespace {

// Enough for verdicts on a few dozen lines within seconds.
constexpr double kEvidencePerSecond = 500;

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
    : plan_(plan),
      all_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan))),
      totals_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan, /*with_detail=*/false))),
      evidence_(kEvidencePerSecond / static_cast<double>(threads)),
      chosen_(all_columns_),
      attributor_(model, plan, watched),
      counter_(plan, threads) {}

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
  const bool thins_detail = plan_.has_detail && counter_.detail_thinner().is_thinning();
  ColumnSet columns = thins_detail && !list_ ? totals_columns_ : all_columns_;
  if (thins_detail) columns |= {Column::kAddress};  // It tells which samples are on watched lines.
  const uint64_t malformed = Decode(chunk, columns);
  if (thins_detail) CountChosenDetail(chunk);
  const Counter::Times times = Attribute(chunk, batch_);
  if (plan_.has_detail && !thins_detail) counter_.CountDetail(batch_, {}, times, *round_);
  counter_.Count(batch_, times, *round_, list_);
  CountMalformed(malformed);
  if (std::holds_alternative<ResolvedSamples>(chunk.format)) CountUnresolved();
}

uint64_t Worker::Decode(const Chunk& chunk, ColumnSet columns) {
  uint64_t malformed = 0;
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe::Parser& parser = traces_[chunk.stream].parser;
    batch_.set_wanted(columns);
    spe_decoder_.Decode(*format, parser, rest_, batch_);
    if (rest_.empty() && chunk.cut_off) parser.Interrupt();
    malformed = parser.TakeMalformed();
  } else if (const auto* events = std::get_if<const perf::EventSet*>(&chunk.format)) {
    batch_.set_wanted(all_columns_);  // Only SPE's records can be decoded a second time.
    malformed = sample_decoder_.Decode(**events, rest_, batch_);
  } else {
    DecodeResolvedSamples(rest_, batch_);
    footprints_.Fill(batch_);
  }
  batch_.set_wanted(columns);
  if (chunk.period != 0) std::fill_n(batch_[Column::kPeriod], batch_.size(), chunk.period);
  return malformed;
}

void Worker::CountChosenDetail(const Chunk& chunk) {
  const Thinner::StrideLimits& limits = evidence_.LimitsFor(batch_, absl::ToUnixSeconds(latest_));
  const Thinner::Choice choice = counter_.detail_thinner().Choose(batch_, 0, batch_.size(), &limits);
  // Without this, a threshold that has grown too high to choose anything would never come down.
  counter_.detail_thinner().Note(absl::ToUnixSeconds(latest_), 0, round_->boost);
  if (choice.indexes.empty()) return;
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe_decoder_.DecodeAgain(*format, choice.indexes, chosen_);
    if (chunk.period != 0) std::fill_n(chosen_[Column::kPeriod], chosen_.size(), chunk.period);
  } else {
    chosen_.Gather(batch_, choice.indexes);
  }
  counter_.CountDetail(chosen_, choice.strides, Attribute(chunk, chosen_), *round_);
  evidence_.Learn(chosen_);
}

Counter::Times Worker::Attribute(const Chunk& chunk, SampleBatch& batch) {
  const size_t size = batch.size();
  const uint64_t* const own_times = batch[Column::kTime];
  Counter::Times times = size == 0 ? Counter::Times{own_times, chunk.time_ns, chunk.time_ns} : RangeOf(own_times, size);
  // Listing overwrites the batch's own.
  if (size > 0 && (times.last_ns == kUnknown || list_)) {
    std::replace_copy(own_times, own_times + size, times_.begin(), kUnknown, chunk.time_ns);
    times = RangeOf(times_.data(), size);
  }
  latest_ = round_->clock.Wall(times.last_ns);
  if (batch.Wants(Column::kAccessBytes) && !std::holds_alternative<ResolvedSamples>(chunk.format))
    std::fill_n(batch[Column::kAccessBytes], size, kUnknown);
  attributor_.Attribute(chunk, *round_->topology, times.each, batch);
  return times;
}

void Worker::CountUnresolved() {
  if (batch_.size() == 0) return;
  v1::Ledger& ledger = counter_.LedgerAt(latest_);
  for (size_t i = 0; i < batch_.size(); ++i) {
    const Access access = Access::Unpack(batch_[Column::kAccess][i]);
    if (access.op == Op::kWatch) {
      ledger.set_watchpoint_hits(ledger.watchpoint_hits() + 1);
    } else if (access.op == Op::kUnknown) {
      ledger.set_no_instruction(ledger.no_instruction() + (access.mode == Mode::kUser ? 1 : 0));
    } else if (IsMemory(access.op) && batch_[Column::kAddress][i] == kUnknown) {
      ledger.set_no_address(ledger.no_address() + 1);
    }
  }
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
