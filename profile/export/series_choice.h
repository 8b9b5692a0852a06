// Chooses the workloads that have series of their own. The choice is sticky, so that series seldom come and go.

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

  // Takes each workload's cost in one window. Without `has_room`, nobody new is let in.
  void Observe(Costs costs, bool has_room);
  // Ends a term. Members that did nothing in it leave, and so do those far cheaper than one that was kept out.
  void Review();

  bool Has(absl::string_view workload) const { return members_.contains(workload); }

 private:
  const size_t places_;
  // Both with their cost in this term.
  absl::flat_hash_map<std::string, uint64_t> members_;
  absl::flat_hash_map<std::string, uint64_t> outsiders_;
};

}  // namespace memd
