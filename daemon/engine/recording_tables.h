// Counts the tables that questions about a recording need, with as few passes over it as their announcements allow.

#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "daemon/engine/recording_passes.h"
#include "daemon/naming/symbolizer.h"
#include "profile/table/table_builder.h"

namespace memd {

class RecordingTables {
 public:
  struct Need {
    KeyList keys;
    Interval times;
    uint32_t slices = 0;  // Unless 0, each of so many slices of the time is counted apart.

    bool has_stages() const;
    // Whether a table that was counted for this gives `other` the answer that its own would.
    bool Covers(const Need& other) const;
  };
  struct Summaries {
    v1::Summary whole;
    std::map<int64_t, v1::Summary> by_slice;
  };
  // Takes some of a table's rows, and may change their codes. Without slices, all are of slice 0.
  using RowSink = absl::FunctionRef<void(int64_t slice, Table& rows)>;

  // Both must outlive it.
  RecordingTables(RecordingPasses& passes, Symbolizer& symbolizer) : passes_(passes), symbolizer_(symbolizer) {}

  // The next pass over the same times counts a table for it too, and keeps that.
  void Expect(Need need);

  absl::StatusOr<Summaries> Give(const Need& need, RowSink sink);

 private:
  struct Kept {
    Need need;
    Summaries summaries;
    std::map<int64_t, TableBuilder> by_slice;
  };

  // Removes and returns the expected needs that one pass can count together with `need`.
  std::vector<Need> TakeExpectedWith(const Need& need);
  absl::Status CountAndKeep(const std::vector<Need>& needs);
  // One pass. `sink` also gets the index of the need.
  absl::StatusOr<Summaries> Count(const std::vector<Need>& needs,
                                  absl::FunctionRef<void(size_t, int64_t, Table&)> sink);

  RecordingPasses& passes_;
  Symbolizer& symbolizer_;
  std::vector<Need> expected_;  // None covers another.
  std::list<Kept> kept_;
};

}  // namespace memd
