// Why instructions waited: for each group of samples, the cycles spent at each stage and the causes that the hardware
// names. Each PMU tells a different part.

#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "profile/analysis/typed_row.h"
#include "profile/schema/measures.h"
#include "proto/memd.pb.h"

namespace memd {

// Calls `take(cause, applies)` for each cause that the hardware could have named for such a sample.
void ForEachCause(const Access& access, const Hazard& hazard, v1::Abilities::Stages stages,
                  absl::FunctionRef<void(const std::string&, bool)> take);

class HazardReport {
 public:
  // The keys that rows must have, beside those to group by.
  static constexpr absl::string_view kKeys =
      "op,events,tlb,locked,blocked,icache,hazard_stage,hazard_reason,stall_stage,stall_reason";

  struct Group {
    std::vector<std::string> values;
    Measures measures;
    std::map<std::string, Measures> causes;  // One sample can have several.

    // "tlb-miss 12%, misaligned 0.4%", in percent of its accesses, and the commonest first.
    std::string CausesText() const;
  };
  struct Stage {
    absl::string_view name;
    uint64_t (*cycles)(const Measures&);  // Scaled by period.
  };

  HazardReport(const v1::Source& source, std::vector<std::string> group_keys)
      : stages_(source.abilities().stages()), group_keys_(std::move(group_keys)) {}

  void Add(const TypedRow& row);

  // The stages that the source has times for. The first is the whole that groups are ranked by.
  std::vector<Stage> Stages() const;
  // Each cause that the source could have named or, on POWER, that it did.
  std::vector<std::string> Causes() const;
  // Costliest first.
  std::vector<const Group*> Ranked() const;
  // In percent of all cycles or, where there are none, of all samples; scaled by period.
  Estimate Share(const Group& group) const;
  // What this hardware, as it was set up, cannot tell.
  std::vector<std::string> Limits() const;

 private:
  uint64_t Cost(const Measures& measures) const;

  v1::Abilities::Stages stages_;
  std::vector<std::string> group_keys_;
  std::map<std::vector<std::string>, Group> groups_;
  Measures total_;
  std::set<std::string> causes_;
  // Whether any sample had one.
  bool saw_branch_ = false;
  bool saw_block_ = false;
  bool saw_hazard_ = false;
  bool saw_stall_ = false;
};

}  // namespace memd
