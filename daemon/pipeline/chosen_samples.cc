#include "daemon/pipeline/chosen_samples.h"

#include <algorithm>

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
  const size_t first = batch_.size();
  const auto copy = [&](const auto* all, auto* to) {
    for (size_t i = 0, count = chosen.size; i < count; ++i) to[first + i] = all[chosen.indexes[i]];
  };
  for (const Column column : copied_) copy(from[column], batch_[column]);
  if (has_stacks) copy(&from.stack(0), &batch_.stack(0));
  copy(times, times_.data());
  std::copy_n(chosen.strides.begin(), chosen.size, strides_.begin() + first);
  batch_.set_size(first + chosen.size);
  batch_.set_has_stacks(has_stacks);
}

}  // namespace memd
