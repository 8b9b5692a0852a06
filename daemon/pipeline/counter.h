// Adds attributed samples to the tallies of their seconds.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "daemon/pipeline/tally.h"
#include "daemon/sources/source.h"
#include "decoders/sample_batch.h"

namespace memd {

// Serves one thread.
class Counter {
 public:
  // Those that counting reads.
  static ColumnSet ColumnsOf(const Plan& plan);

  explicit Counter(const Plan& plan);

  // `times` has a time for each sample, from `first_ns` to `last_ns`.
  void Count(SampleBatch& batch, const uint64_t* times, uint64_t first_ns, uint64_t last_ns, const WallClock& clock,
             bool list);

  // The ledger of the second that `time` lies in.
  v1::Ledger& LedgerAt(absl::Time time) { return TallyOf(plan_.by_second ? absl::ToUnixSeconds(time) : 0).ledger; }

  // Moves out the tallies of the seconds before `second`.
  void TakeBefore(int64_t second, std::vector<Tally>& tallies);

  // Of the tallies in hand.
  size_t bytes() const { return bytes_; }

 private:
  Tally& TallyOf(int64_t second);
  void CountRun(const SampleBatch& batch, size_t begin, size_t end, bool list, Tally& tally);

  const Plan& plan_;
  std::map<int64_t, Tally> tallies_;
  size_t bytes_ = 0;
  std::vector<size_t> last_sizes_;  // By table.
  // By table: for one by line, the bits of its keys that are left unknown outside watched lines.
  std::vector<std::vector<uint64_t>> line_detail_;
  std::array<Measures, SampleBatch::kCapacity> measures_;
  std::vector<uint64_t> keys_;
};

}  // namespace memd
