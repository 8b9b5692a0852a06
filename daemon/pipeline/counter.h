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
  // Of a plan that thins its last table, a batch may be for that one alone, or for all but it.
  enum class Tables : uint8_t { kAll, kTotals, kDetail };
  // The times of a batch's samples.
  struct Times {
    const uint64_t* each;
    uint64_t first_ns;
    uint64_t last_ns;
  };

  // Those that counting reads.
  static ColumnSet ColumnsOf(const Plan& plan, Tables tables = Tables::kAll);

  explicit Counter(const Plan& plan);

  // Returns the number of rows that this adds to the last table.
  size_t Count(SampleBatch& batch, Times times, const WallClock& clock, bool list, Tables tables);

  // The ledger of the second that `time` lies in.
  v1::Ledger& LedgerAt(absl::Time time) { return TallyOf(plan_.by_second ? absl::ToUnixSeconds(time) : 0).ledger; }

  // Moves out the tallies of the seconds before `second`.
  void TakeBefore(int64_t second, std::vector<Tally>& tallies);

  // Of the tallies in hand.
  size_t bytes() const { return bytes_; }

 private:
  Tally& TallyOf(int64_t second);
  // Returns how many have an imprecise level.
  uint64_t Measure(const SampleBatch& batch, size_t begin, size_t count);
  size_t AddRows(const SampleBatch& batch, size_t begin, size_t end, Tables tables, Tally& tally);
  void List(const SampleBatch& batch, size_t begin, size_t count, Tally& tally);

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
