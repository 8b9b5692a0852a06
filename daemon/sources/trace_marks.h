// What AUX records say about one ring's trace, applied to the trace's bytes.

#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "daemon/sources/source.h"

namespace memd {

class TraceMarks {
 public:
  // The hardware stopped writing at this position. `time_ns` is 0 if it is not known when.
  void Mark(uint64_t position, uint64_t time_ns, bool cut_off);

  // Appends `chunk` to `chunks`, in pieces that end at the marks, each with its mark's time as that of samples that
  // have none. With `may_be_padded`, up to 7 bytes beyond the last mark are not part of the trace.
  void Split(Chunk chunk, bool may_be_padded, std::vector<Chunk>& chunks);

  // The trace that is yet to come was written after this time.
  uint64_t settled_ns() const { return settled_ns_; }

 private:
  struct Stop {
    uint64_t time_ns = 0;
    bool cut_off = false;
  };

  absl::btree_map<uint64_t, Stop> stops_;  // By position.
  uint64_t settled_ns_ = 0;
};

// Counts what an AUX record's flags report.
void CountAuxFlags(uint64_t flags, v1::Ledger& ledger);

}  // namespace memd
