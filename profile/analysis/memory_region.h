// What the samples tell of the pages of one mapping, and whether huge pages would help it.

#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "profile/analysis/typed_row.h"
#include "proto/analysis.pb.h"

namespace memd {

class MemoryRegion {
 public:
  // A PMU tells which accesses missed the TLB. For the timer, those stand in that range over more than a TLB reaches.
  void Add(const TypedRow& row);
  bool has_misses() const { return missed_.samples > 0; }

  // The shares are of `total`.
  void WriteCosts(const Measures& total, const v1::Abilities& abilities, v1::TlbReport::Region& out) const;
  void WriteLayout(v1::TlbReport::Region& out) const;
  // On the timer: all the time spent in it.
  const Measures& accesses() const { return known_; }
  const Measures& misses() const { return missed_; }
  // `process` is all that its process has cost, so that the advice does not depend on what else is in the answer.
  // It starts with "try" if huge pages are worth a try.
  absl::string_view Advice(const Measures& process, const v1::Abilities& abilities,
                           const std::string& memory_kind) const;
  // What its misses cost as a share of `total`, and the least such share that is worth a change.
  std::pair<Estimate, double> MissCost(const Measures& total, const v1::Abilities& abilities) const;

 private:
  Measures known_;
  Measures missed_;
  Measures missed_on_huge_pages_;
  std::optional<uint64_t> size_;
  std::map<uint64_t, uint64_t> accesses_by_page_size_;
  absl::flat_hash_map<uint64_t, Measures> by_range_;  // A PMU tells the range only of a miss.
};

}  // namespace memd
