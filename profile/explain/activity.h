// What one workload did in some stretch of time, in the few sums that say whether it is worth a closer look.

#pragma once

#include <map>
#include <string>

#include "profile/analysis/change.h"
#include "profile/analysis/rows.h"

namespace memd {

// Whether the accesses missed the caches. The timer cannot see that, so there it means that the instruction ranges over
// more data than the caches of one core hold.
bool MissesCaches(const TypedRow& row);
// Keeps to those accesses, and on a PMU to a few more.
v1::QueryRequest KeptToMisses(v1::QueryRequest query, const v1::Abilities& abilities);

struct Activity {
  // `query` with the keys that Add() needs. For the timer it counts all CPU time.
  static v1::QueryRequest QueryFor(const v1::QueryRequest& query, bool is_cpu_time);

  void Add(const TypedRow& row);
  Activity& operator+=(const Activity& other);

  Measures all;
  Measures loads;
  Measures past_l1;  // The loads that are not known to have hit both L1 and the TLB.
  Measures misses;
  Measures tlb_misses;
  Measures contended;
  Measures from_other_cores;  // The same, and the loads that the cache of another chip may have served.
  LevelSums levels;           // Of the loads.
};

// By workload.
using Activities = std::map<std::string, Activity>;
// An empty one if it did nothing.
const Activity& ActivityOf(const Activities& activities, const std::string& workload);

}  // namespace memd
