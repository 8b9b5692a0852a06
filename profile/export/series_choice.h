// Chooses the workloads that have series of their own. The choice is sticky, so that series seldom come and go, but a
// costly workload gets a place within seconds.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace memd {

class SeriesChoice {
 public:
  using Costs = std::vector<std::pair<absl::string_view, uint64_t>>;

  explicit SeriesChoice(size_t places) : places_(places) {}

  // Takes each workload's cost in one second. Without `has_room`, a workload gets in only by replacing a member.
  void Observe(Costs costs, bool has_room);
  // Ends a term. Members that did nothing in it leave.
  void Review();

  bool Has(absl::string_view workload) const { return members_.contains(workload); }

 private:
  struct Record {
    double recent_cost = 0;       // It fades a little each second.
    uint32_t active_seconds = 0;  // In this term.
  };
  using Records = absl::flat_hash_map<std::string, Record>;

  void Fade();
  // Frees a place for an outsider that is far costlier than the cheapest member.
  bool MakesRoomFor(const Record& outsider);

  const size_t places_;
  Records members_;
  Records outsiders_;
  double recent_total_ = 0;
};

}  // namespace memd
