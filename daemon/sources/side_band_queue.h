// Collects side band from many rings, and hands it on in time order.

#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "daemon/sources/source.h"
#include "decoders/perf/side_band.h"

namespace memd {

// Rings are read one after another, in passes. A record that one pass misses was written after its ring was read, so
// the next pass gets it: after each pass, everything up to the newest time of the pass before is in hand.
class SideBandQueue {
 public:
  // Takes a fork, exit, comm, mmap or switch with a time.
  void Add(perf::SideBand record);

  // Moves the records up to `time_ns` to the end of `round`'s.
  void Release(uint64_t time_ns, Round& round);

 private:
  std::deque<perf::SideBand> waiting_;
  std::vector<Round::TimedSwitch> switches_;  // Each CPU's come from one ring, already in order.
};

}  // namespace memd
