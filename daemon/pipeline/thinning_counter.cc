#include "daemon/pipeline/thinning_counter.h"

namespace memd {
namespace {

using enum Plan::Samples;

// Enough for verdicts on a few dozen lines within seconds.
constexpr double kEvidencePerSecond = 300;

// The tables of many samples may take as much work as this many samples for each row of detail. A new row of theirs
// takes as much as three samples. Of 192 CPUs, that leaves each some sixty samples a second.
constexpr double kSamplesPerDetailRow = 38;
constexpr size_t kSamplesPerRow = 3;

ColumnSet ColumnsFor(const Plan& plan, Plan::Samples kind) {
  ColumnSet columns = Counter::ColumnsOf(plan, kind);
  if (kind == kFew) columns |= Counter::ColumnsOf(plan, kStacks);
  return Attributor::WithInputs(columns);
}

}  // namespace

ThinningCounter::Stage::Stage(const Plan& plan, Plan::Samples kind, double rate)
    : kind(kind), columns(ColumnsFor(plan, kind)), thinner(rate), waiting(columns) {}

ThinningCounter::ThinningCounter(const Plan& plan, size_t threads, Attributor& attributor, Counter& counter)
    : attributor_(attributor),
      counter_(counter),
      exact_columns_(ColumnsFor(plan, kAll)),
      evidence_(kEvidencePerSecond / static_cast<double>(threads)),
      many_(plan, kMany, kSamplesPerDetailRow * plan.detail_rate / static_cast<double>(threads)),
      few_(plan, kFew, plan.detail_rate / static_cast<double>(threads)) {}

ColumnSet ThinningCounter::NextColumns() const {
  ColumnSet columns = exact_columns_;
  for (const Stage* stage : {&many_, &few_}) {
    if (stage->thinner.is_thinning()) columns |= {Column::kAddress};  // It tells which samples are on watched lines.
    columns |= stage->thinner.is_thinning() ? stage->waiting.inputs() : stage->columns;
  }
  return columns;
}

void ThinningCounter::Count(const Round& round, const Chunk& chunk, SampleBatch& batch, SampleTimes times,
                            int64_t second) {
  const bool thins_many = many_.thinner.is_thinning();
  const bool thins_few = few_.thinner.is_thinning();
  second_ = second;
  const Counter::NewRows rows =
      counter_.Count(batch, {}, times, round.clock, {true, !thins_many, !thins_few, !thins_few && batch.has_stacks()});
  if (!thins_many) NoteWork(round, batch.size(), rows, many_);
  if (!thins_few) NoteWork(round, batch.size(), rows, few_);
  if (!thins_many && !thins_few) return;

  if (chunk.format.index() != format_.format.index()) {
    for (Stage* stage : {&many_, &few_}) {
      if (stage->waiting.batch().size() > 0) CountWaiting(round, *stage);
    }
    format_.format = chunk.format;
  }
  importance_.Weigh(batch, all_);
  evidence_.Protect(batch, second, all_);
  const Candidates& many = thins_many ? Choose(round, all_, batch, times.each, many_) : all_;
  if (thins_few) Choose(round, many, batch, times.each, few_);
}

const Candidates& ThinningCounter::Choose(const Round& round, const Candidates& candidates, SampleBatch& batch,
                                          const uint64_t* times, Stage& stage) {
  stage.thinner.Choose(candidates, stage.chosen);
  const bool has_stacks = batch.has_stacks() && stage.kind == kFew;
  if (!stage.waiting.HasRoomFor(stage.chosen) || (has_stacks && stage.waiting.batch().size() > 0))
    CountWaiting(round, stage);
  stage.waiting.Add(batch, times, stage.chosen);
  // Counting may have ended the thinning, and then nothing else would come for these.
  if (has_stacks || !stage.thinner.is_thinning()) CountWaiting(round, stage);
  return stage.chosen;
}

void ThinningCounter::Flush(const Round& round) {
  for (Stage* stage : {&many_, &few_}) {
    if (stage->thinner.is_thinning()) CountWaiting(round, *stage);
  }
}

void ThinningCounter::CountWaiting(const Round& round, Stage& stage) {
  SampleBatch& batch = stage.waiting.batch();
  Counter::NewRows rows{};
  if (batch.size() > 0) {
    const SampleTimes times = stage.waiting.times();
    attributor_.Attribute(format_, *round.topology, times, batch);
    if (stage.kind == kFew) evidence_.Learn(batch);
    rows = counter_.Count(batch, stage.waiting.strides(), times, round.clock,
                          {false, stage.kind == kMany, stage.kind == kFew, batch.has_stacks()});
  }
  NoteWork(round, batch.size(), rows, stage);
  stage.waiting.Clear();
}

void ThinningCounter::NoteWork(const Round& round, size_t samples, const Counter::NewRows& rows, Stage& stage) const {
  const size_t new_rows = rows[static_cast<size_t>(stage.kind)];
  stage.thinner.Note(second_, stage.kind == kMany ? samples + kSamplesPerRow * new_rows : new_rows, round.boost);
}

}  // namespace memd
