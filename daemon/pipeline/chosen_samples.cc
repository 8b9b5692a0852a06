#include "daemon/pipeline/chosen_samples.h"

namespace memd {

ChosenSamples::ChosenSamples(ColumnSet columns) : batch_(columns) {
  // Whatever the keys are, a row's sums need the first three, and the attributor reads a sample's own cgroup.
  columns |= {Column::kAccess, Column::kPeriod, Column::kLatency, Column::kCgroupId};
  constexpr auto kFirstDerived = static_cast<size_t>(Column::kComm);
  for (size_t index = 0; index < kFirstDerived; ++index) {
    const auto column = static_cast<Column>(index);
    if (!columns.Has(column)) continue;
    inputs_ |= {column};
    copied_.push_back(column);
  }
}

void ChosenSamples::Add(SampleBatch& from, const uint64_t* times, const Candidates& chosen) {
  const bool has_stacks = from.has_stacks() && batch_.Wants(Column::kStack);
  size_t size = batch_.size();
  for (size_t i = 0; i < chosen.size; ++i, ++size) {
    const size_t index = chosen.indexes[i];
    for (const Column column : copied_) batch_[column][size] = from[column][index];
    if (has_stacks) batch_.stack(size) = from.stack(index);
    strides_[size] = chosen.strides[i];
    times_[size] = times[index];
  }
  batch_.set_size(size);
  batch_.set_has_stacks(has_stacks);
}

}  // namespace memd
