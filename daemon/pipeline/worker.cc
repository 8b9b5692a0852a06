#include "daemon/pipeline/worker.h"

#include <algorithm>

#include "base/hot.h"

namespace memd {
namespace {

// Enough for verdicts on a few dozen lines within seconds.
constexpr double kEvidencePerSecond = 300;

// The tables of many samples may take as much work as this many samples for each row of detail. A new row of theirs
// takes as much as three samples. Of 192 CPUs, that leaves each some sixty samples a second.
constexpr double kSamplesPerDetailRow = 22;
constexpr size_t kSamplesPerRow = 3;
// As for any thinning.
constexpr uint64_t kLongestStride = 1 << 15;

MEMD_HOT Counter::Times RangeOf(const uint64_t* times, size_t count) {
  uint64_t first_ns = kUnknown;
  uint64_t last_ns = 0;
  for (size_t i = 0; i < count; ++i) {
    first_ns = times[i] < first_ns ? times[i] : first_ns;
    last_ns = times[i] > last_ns ? times[i] : last_ns;
  }
  return {times, first_ns, last_ns};
}

ColumnSet StackColumnsOf(const Plan& plan) {
  ColumnSet columns = {Column::kTime};
  for (const Plan::TablePlan& table : plan.tables) {
    if (table.samples == Plan::Samples::kStacks) columns |= table.packer.columns();
  }
  return columns;
}

}  // namespace

Worker::Worker(const Plan& plan, const HostModel& model, const WatchList& watched, size_t threads)
    : all_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan))),
      totals_columns_(Attributor::WithInputs(Counter::ColumnsOf(plan, /*with_detail=*/false))),
      stack_columns_(Attributor::WithInputs(StackColumnsOf(plan))),
      evidence_(kEvidencePerSecond / static_cast<double>(threads)),
      many_thinner_(kSamplesPerDetailRow * plan.detail_rate / static_cast<double>(threads)),
      few_thinner_(plan.detail_rate / static_cast<double>(threads)),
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
  while (!done() && counter_.bytes() + attributor_.stacks().bytes() < max_bytes) {
    if (rest_.empty()) OpenChunk(*chunks_[next_++]);
    const Chunk& chunk = *chunks_[next_ - 1];
    const auto* const resolved = std::get_if<ResolvedSamples>(&chunk.format);
    resolved != nullptr && resolved->are_only_for_stacks ? ProcessStacks(chunk) : ProcessBatch(chunk);
  }
}

void Worker::TakeTallies(int64_t second, std::vector<Tally>& tallies) {
  const size_t first = tallies.size();
  counter_.TakeBefore(second, tallies);
  const Stacks stacks = attributor_.stacks().TakeBefore(second);
  for (size_t i = first; i < tallies.size(); ++i) tallies[i].stacks = stacks;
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
  const bool thins_many = many_thinner_.is_thinning();
  const bool thins_few = few_thinner_.is_thinning();
  ColumnSet columns = thins_few && !list_ ? totals_columns_ : all_columns_;
  if (thins_many || thins_few) columns |= {Column::kAddress};  // It tells which samples are on watched lines.
  const uint64_t malformed = Decode(chunk, columns);
  const Counter::Times times = Attribute(chunk, batch_, times_.data());
  const int64_t second = absl::ToUnixSeconds(latest_);
  const Counter::NewRows rows = counter_.Count(batch_, {}, times, round_->clock,
                                               {true, !thins_many, !thins_few /*, !thins_few && batch_.has_stacks()*/});
  size_t many_rows = rows[1];
  size_t few_rows = rows[2];
  if (thins_many || thins_few) {
    importance_.Weigh(batch_, all_);
    evidence_.Protect(batch_, second, all_);
  }
  if (thins_many) {
    many_thinner_.Choose(all_, many_);
    many_rows = CountMany(times);
  }
  if (thins_few) {
    few_thinner_.Choose(thins_many ? many_ : all_, few_);
    few_rows = CountFew(chunk);
  }
  many_thinner_.Note(second, (thins_many ? many_.size : batch_.size()) + kSamplesPerRow * many_rows, round_->boost);
  few_thinner_.Note(second, few_rows, round_->boost);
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
  counter_.Count(batch_, std::span(strides).first(batch_.size()), Attribute(chunk, batch_, times_.data()),
                 round_->clock, {false, false, false /*, true*/});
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
    batch_.set_wanted(all_columns_);  // Only SPE's records can be decoded a second time.
    malformed = sample_decoder_.Decode(**events, rest_, batch_);
  } else {
    DecodeResolvedSamples(std::get<ResolvedSamples>(chunk.format), rest_, batch_);
    footprints_.Fill(batch_);
  }
  batch_.set_wanted(columns);
  if (chunk.period != 0) std::fill_n(batch_[Column::kPeriod], batch_.size(), chunk.period);
  return malformed;
}

size_t Worker::CountMany(Counter::Times times) {
  chosen_.set_wanted(totals_columns_);
  chosen_.Gather(batch_, many_.chosen());
  std::ranges::transform(many_.chosen(), chosen_times_.begin(), [&](uint16_t index) { return times.each[index]; });
  times.each = chosen_times_.data();
  return counter_.Count(chosen_, many_.chosen_strides(), times, round_->clock, {false, true, false})[1];
}

size_t Worker::CountFew(const Chunk& chunk) {
  if (few_.size == 0) return 0;
  chosen_.set_wanted(all_columns_);
  if (const auto* format = std::get_if<spe::Format>(&chunk.format)) {
    spe_decoder_.DecodeAgain(*format, few_.chosen(), chosen_);
    if (chunk.period != 0) std::fill_n(chosen_[Column::kPeriod], chosen_.size(), chunk.period);
  } else {
    chosen_.Gather(batch_, few_.chosen());
  }
  const Counter::Times times = Attribute(chunk, chosen_, chosen_times_.data());
  evidence_.Learn(chosen_);
  return counter_.Count(chosen_, few_.chosen_strides(), times, round_->clock,
                        {false, false, true /*, chosen_.has_stacks()*/})[2];
}

Counter::Times Worker::Attribute(const Chunk& chunk, SampleBatch& batch, uint64_t* spare_times) {
  const size_t size = batch.size();
  const uint64_t* const own_times = batch[Column::kTime];
  Counter::Times times = size == 0 ? Counter::Times{own_times, chunk.time_ns, chunk.time_ns} : RangeOf(own_times, size);
  // Listing overwrites the batch's own.
  if (size > 0 && (times.last_ns == kUnknown || list_)) {
    std::replace_copy(own_times, own_times + size, spare_times, kUnknown, chunk.time_ns);
    times = RangeOf(spare_times, size);
  }
  latest_ = round_->clock.Wall(times.last_ns);
  if (batch.has_stacks()) attributor_.stacks().NoteSecond(absl::ToUnixSeconds(latest_));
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
