// Adds attributed samples to the tallies of their seconds.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "daemon/pipeline/tally.h"
#include "daemon/pipeline/thinner.h"
#include "daemon/sources/source.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Counter {
 public:
  // The times of a batch's samples.
  struct Times {
    const uint64_t* each;
    uint64_t first_ns;
    uint64_t last_ns;
  };

  // Those that counting reads: in all, or without the table of detail and the listing.
  static ColumnSet ColumnsOf(const Plan& plan, bool with_detail = true);

  // It is one of `threads`, which share the plan's rates.
  Counter(const Plan& plan, size_t threads);

  // Enters `batch` in the ledger, and counts it in every table but that of detail.
  void Count(SampleBatch& batch, Times times, const Round& round, bool list);
  // `batch` has the samples that detail_thinner() chose, with these strides; or without any, all samples.
  void CountDetail(const SampleBatch& batch, std::span<const uint32_t> strides, Times times, const Round& round);
  Thinner& detail_thinner() { return thinners_.back(); }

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
  void ForEachRun(size_t count, Times times, const WallClock& clock, Take take);
  Tally& TallyOf(int64_t second);
  void Measure(const SampleBatch& batch);
  void AddRows(const SampleBatch& batch, const Run& run, size_t table, bool may_thin, double boost);
  void List(const SampleBatch& batch, const Run& run);

  const Plan& plan_;
  std::map<int64_t, Tally> tallies_;
  size_t bytes_ = 0;
  // These are by table.
  std::vector<Thinner> thinners_;
  std::vector<size_t> last_sizes_;
  // For a file's table by line, the bits of its keys that are left unknown outside watched lines.
  std::vector<std::vector<uint64_t>> line_masks_;

  std::array<Measures, SampleBatch::kCapacity> measures_;
  std::vector<Measures> chosen_measures_;
  std::vector<uint64_t> keys_;
};

}  // namespace memd
