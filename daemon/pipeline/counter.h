// Adds attributed samples to the tallies of their seconds.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "daemon/pipeline/sample_sums.h"
#include "daemon/pipeline/sample_times.h"
#include "daemon/pipeline/tally.h"
#include "daemon/sources/source.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Counter {
 public:
  // By Plan::Samples.
  using TableSet = std::array<bool, Plan::kKindsOfSamples>;
  using NewRows = std::array<size_t, Plan::kKindsOfSamples>;

  // Those that counting reads: in all, or for one kind of table and without the listing.
  static ColumnSet ColumnsOf(const Plan& plan);
  static ColumnSet ColumnsOf(const Plan& plan, Plan::Samples kind);

  explicit Counter(const Plan& plan);

  // `batch` has chosen samples with these strides, or without any, all samples.
  NewRows Count(const SampleBatch& batch, std::span<const uint32_t> strides, SampleTimes times, const WallClock& clock,
                TableSet tables);
  // Enters a batch of all samples in the ledger, and perhaps in the listing, which changes its times.
  void Account(SampleBatch& batch, SampleTimes times, const WallClock& clock, bool list);

  // The ledger of the second that `time` lies in.
  v1::Ledger& LedgerAt(absl::Time time) { return TallyOf(plan_.by_second ? absl::ToUnixSeconds(time) : 0).ledger; }
  // Moves out the tallies of the seconds before `second`.
  void TakeBefore(int64_t second, std::vector<Tally>& tallies);
  // Of the tallies in hand.
  size_t bytes() const { return bytes_; }

 private:
  // Samples of a batch that go to the same tally, and are all filtered out or all counted.
  struct Run {
    size_t begin;
    size_t end;
    Tally& tally;
    bool is_filtered;
  };

  template <typename Take>
  void ForEachRun(size_t count, SampleTimes times, const WallClock& clock, uint64_t slice_ns, Take take);
  Tally& TallyOf(int64_t second);
  void Measure(const SampleBatch& batch, std::span<const uint32_t> strides);
  // Returns the number of new rows.
  size_t AddRows(const SampleBatch& batch, std::span<const uint32_t> strides, const Run& run, size_t table);
  void List(const SampleBatch& batch, const Run& run);

  const Plan& plan_;
  std::map<int64_t, Tally> tallies_;
  size_t bytes_ = 0;
  // These are by table.
  std::vector<std::pair<size_t, size_t>> last_sizes_;  // Of its sums, and of its rows.
  // For a file's table by line, the bits of its keys that are left unknown outside watched lines.
  std::vector<std::vector<uint64_t>> line_masks_;

  // Of the present batch. Its measures are worked out only if some table cannot take its terms.
  SampleSums::Terms terms_;
  bool has_terms_ = false;
  std::array<Measures, SampleBatch::kCapacity> measures_;
  bool has_measures_ = false;
  std::vector<KeyPacker::Words> keys_by_word_;
  std::vector<uint64_t> keys_;
};

}  // namespace memd
