// Counts a batch into each table of a plan: all of its samples while the host is quiet, and on a busy one those that
// the thinners choose. Only the chosen samples have their code and data looked up.

#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/pipeline/attributor.h"
#include "daemon/pipeline/chosen_samples.h"
#include "daemon/pipeline/counter.h"
#include "daemon/pipeline/importance.h"
#include "daemon/pipeline/line_evidence.h"
#include "daemon/pipeline/thinner.h"
#include "daemon/sources/source.h"

namespace memd {

// Serves one of `threads` threads.
class ThinningCounter {
 public:
  // `attributor` and `counter` must outlive it.
  ThinningCounter(const Plan& plan, size_t threads, Attributor& attributor, Counter& counter);

  // What the next batch must have when it comes to Count().
  ColumnSet NextColumns() const;
  // `batch` is of about `second`. Some of its samples may wait for Flush().
  void Count(const Round& round, const Chunk& chunk, SampleBatch& batch, SampleTimes times, int64_t second);
  // Call it before the model changes or tallies are taken.
  void Flush(const Round& round);

 private:
  // The tables of many samples, or those of few.
  struct Stage {
    Stage(const Plan& plan, Plan::Samples kind, double rate);

    const Plan::Samples kind;
    const ColumnSet columns;
    Thinner thinner;
    Candidates chosen;  // Of the present batch.
    ChosenSamples waiting;
  };

  // Chooses among `candidates`, and returns those that it chose.
  const Candidates& Choose(const Round& round, const Candidates& candidates, SampleBatch& batch, const uint64_t* times,
                           Stage& stage);
  void CountWaiting(const Round& round, Stage& stage);
  void NoteWork(const Round& round, size_t samples, const Counter::NewRows& rows, Stage& stage) const;

  Attributor& attributor_;
  Counter& counter_;
  const ColumnSet exact_columns_;
  Importance importance_;
  LineEvidence evidence_;
  Candidates all_;
  Stage many_;
  Stage few_;
  Chunk format_;  // Says only what kind of records the waiting samples came from.
  int64_t second_ = 0;
};

}  // namespace memd
