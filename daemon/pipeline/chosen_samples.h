// The samples that a Thinner has chosen from many batches. A busy host's batch gives only a few, and looking them up
// and counting them costs much less for each when a few hundred are done together.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "daemon/pipeline/importance.h"
#include "daemon/pipeline/sample_times.h"
#include "decoders/sample_batch.h"

namespace memd {

class ChosenSamples {
 public:
  // `columns` are those that its tables need. It copies the ones that decoders fill, and leaves the rest to be derived.
  explicit ChosenSamples(ColumnSet columns);

  // The ones of `columns` that decoders fill.
  ColumnSet inputs() const { return inputs_; }
  bool HasRoomFor(const Candidates& chosen) const { return batch_.size() + chosen.size <= SampleBatch::kCapacity; }
  // Stacks point into the bytes that `from` was decoded from, and so must be counted before those go.
  void Add(SampleBatch& from, const uint64_t* times, const Candidates& chosen);
  void Clear() { batch_.set_size(0); }

  SampleBatch& batch() { return batch_; }
  std::span<const uint32_t> strides() const { return {strides_.data(), batch_.size()}; }
  SampleTimes times() const { return SampleTimes::Of(times_.data(), batch_.size()); }

 private:
  ColumnSet inputs_;
  std::vector<Column> copied_;
  SampleBatch batch_;
  std::array<uint32_t, SampleBatch::kCapacity> strides_{};
  std::array<uint64_t, SampleBatch::kCapacity> times_{};
};

}  // namespace memd
