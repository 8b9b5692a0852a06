#include "daemon/pipeline/worker.h"

#include <algorithm>

#include "daemon/pipeline/prefetch.h"
#include "profile/table/thinning.h"

namespace memd {
namespace {

// The start of a chunk in memory is fetched while the chunk before is worked on. A decoder prefetches the rest.
constexpr size_t kPrefetchedBytes = 2048;

}  // namespace

Worker::Worker(const Plan& plan, const HostModel& model, const WatchList& watched, size_t threads)
    : all_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan))),
      stack_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan, Plan::Samples::kStacks))),
      attributor_(model, plan, watched),
      counter_(plan),
      thinning_(plan, threads, attributor_, counter_) {}

void Worker::Begin(const Round& round, bool list) {
  round_ = &round;
  list_ = list;
  chunks_.clear();
  next_ = 0;
  attributor_.Invalidate();
}

void Worker::Work(size_t max_bytes) {
  while (!done() && counter_.bytes() + attributor_.stacks().bytes() < max_bytes) {
    if (rest_.empty()) OpenChunk(*chunks_[next_++]);
    const Chunk& chunk = *chunks_[next_ - 1];
    const auto* const resolved = std::get_if<ResolvedSamples>(&chunk.format);
    resolved != nullptr && resolved->are_only_for_stacks ? ProcessStacks(chunk) : ProcessBatch(chunk);
  }
  thinning_.Flush(*round_);
}

void Worker::TakeTallies(int64_t second, std::vector<Tally>& tallies) {
  const size_t first = tallies.size();
  counter_.TakeBefore(second, tallies);
  const Stacks stacks = attributor_.stacks().TakeBefore(second);
  for (size_t i = first; i < tallies.size(); ++i) tallies[i].stacks = stacks;
}

void Worker::OpenChunk(const Chunk& chunk) {
  if (next_ < chunks_.size() && chunks_[next_]->file == nullptr)
    PrefetchBytes(chunks_[next_]->memory, std::min(chunks_[next_]->size, kPrefetchedBytes));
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
  const uint64_t malformed = Decode(chunk, list_ ? all_columns_ : thinning_.NextColumns());
  const SampleTimes times = Attribute(chunk);
  thinning_.Count(*round_, chunk, batch_, times, absl::ToUnixSeconds(latest_));
  counter_.Account(batch_, times, round_->clock, list_);
  CountMalformed(malformed);
  if (std::holds_alternative<ResolvedSamples>(chunk.format)) CountUnresolved();
}

// Each of these samples stands for several of the other event's, as one does that a thinner has chosen. The chunk's
// period is that event's. Queries then scale the rows to that event's totals.
void Worker::ProcessStacks(const Chunk& chunk) {
  batch_.set_wanted(stack_columns_);
  DecodeResolvedSamples(std::get<ResolvedSamples>(chunk.format), rest_, batch_);
  const uint64_t other_period = std::max<uint64_t>(chunk.period, 1);
  std::array<uint32_t, SampleBatch::kCapacity> strides;
  for (size_t i = 0; i < batch_.size(); ++i) {
    uint64_t& period = batch_[Column::kPeriod][i];
    strides[i] = static_cast<uint32_t>(std::clamp<uint64_t>(period / other_period, 1, kLongestStride));
    period = (period + strides[i] / 2) / strides[i];
  }
  counter_.Count(batch_, std::span(strides).first(batch_.size()), Attribute(chunk), round_->clock,
                 {false, false, false, true});
}

uint64_t Worker::Decode(const Chunk& chunk, ColumnSet columns) {
  uint64_t malformed = 0;
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe::Parser& parser = traces_[chunk.stream].parser;
    batch_.set_wanted(columns);
    batch_.set_has_stacks(false);
    spe_decoder_.Decode(*format, parser, rest_, batch_);
    if (rest_.empty() && chunk.cut_off) parser.Interrupt();
    malformed = parser.TakeMalformed();
  } else if (const auto* events = std::get_if<const perf::EventSet*>(&chunk.format)) {
    batch_.set_wanted(all_columns_);  // With stacks, which the chosen samples need.
    malformed = sample_decoder_.Decode(**events, rest_, batch_);
  } else {
    batch_.set_wanted(all_columns_);
    DecodeResolvedSamples(std::get<ResolvedSamples>(chunk.format), rest_, batch_);
    footprints_.Fill(batch_);
  }
  batch_.set_wanted(columns);
  if (chunk.period != 0) std::fill_n(batch_[Column::kPeriod], batch_.size(), chunk.period);
  return malformed;
}

SampleTimes Worker::Attribute(const Chunk& chunk) {
  const size_t size = batch_.size();
  const uint64_t* const own_times = batch_[Column::kTime];
  SampleTimes times =
      size == 0 ? SampleTimes{own_times, chunk.time_ns, chunk.time_ns} : SampleTimes::Of(own_times, size);
  // The times are copied if some are unknown, or if listing will overwrite the batch's column of times.
  if (size > 0 && (times.last_ns == kUnknown || list_)) {
    std::replace_copy(own_times, own_times + size, times_.data(), kUnknown, chunk.time_ns);
    times = SampleTimes::Of(times_.data(), size);
  }
  latest_ = round_->clock.Wall(times.last_ns);
  if (batch_.has_stacks()) attributor_.stacks().NoteSecond(absl::ToUnixSeconds(latest_));
  if (batch_.Wants(Column::kAccessBytes) && !std::holds_alternative<ResolvedSamples>(chunk.format))
    std::fill_n(batch_[Column::kAccessBytes], size, kUnknown);
  attributor_.Attribute(chunk, *round_->topology, times, batch_);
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
