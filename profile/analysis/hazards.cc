#include "profile/analysis/hazards.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "profile/analysis/mix.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

// The positions of HazardReport::kKeys.
enum Value : uint8_t {
  kOp,
  kEvents,
  kTlb,
  kLocked,
  kBlocked,
  kIcache,
  kHazardStage,
  kHazardReason,
  kStallStage,
  kStallReason,
  kValues
};

struct EventCause {
  absl::string_view event;
  absl::string_view cause;
  bool spe_only;
};
constexpr EventCause kEventCauses[] = {{"branch-miss", "mispredict", false},
                                       {"alignment", "misaligned", false},
                                       {"l1d-miss", "l1d-miss", false},
                                       {"sve-pred-partial", "sve-pred-partial", true},
                                       {"sve-pred-empty", "sve-pred-empty", true}};

uint64_t Latency(const Measures& m) { return m.weight; }
uint64_t Issue(const Measures& m) { return m.issue_cycles; }
uint64_t Translation(const Measures& m) { return m.translation_cycles; }
uint64_t Retire(const Measures& m) { return m.retire_cycles; }
// SPE's latency includes the other two.
uint64_t Execution(const Measures& m) { return m.weight - std::min(m.weight, m.issue_cycles + m.translation_cycles); }
// Intel's and AMD's does not.
uint64_t Instruction(const Measures& m) { return m.weight + m.issue_cycles; }
uint64_t TagToRetire(const Measures& m) { return m.weight + m.issue_cycles + m.retire_cycles; }

std::vector<HazardReport::Stage> AllStages(const std::string& kind) {
  if (kind == "spe")
    return {{"total", Latency}, {"issue", Issue}, {"translation", Translation}, {"execution", Execution}};
  if (kind == "pebs") return {{"total", Instruction}, {"issue", Issue}, {"access", Latency}, {"retire", Retire}};
  if (kind == "ibs") {
    return {
        {"total", TagToRetire}, {"issue", Issue}, {"translation", Translation}, {"miss", Latency}, {"retire", Retire}};
  }
  return {{"total", Latency}, {"dispatch", Issue}, {"finish", Retire}};
}

}  // namespace

std::string HazardReport::Group::CausesText() const {
  std::vector<std::pair<std::string, uint64_t>> ranked(causes.begin(), causes.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& cause) { return cause.second; });
  return absl::StrJoin(ranked, ", ", [&](std::string* out, const auto& cause) {
    const double percent = 100 * static_cast<double>(cause.second) / static_cast<double>(measures.samples);
    absl::StrAppendFormat(out, "%s %.*f%%", cause.first, percent < 9.95 ? 1 : 0, percent);
  });
}

void HazardReport::Add(const v1::Row& row) {
  const int first = row.values_size() - kValues;
  const auto value = [&](Value index) -> const std::string& { return row.values(first + index); };
  const std::vector<std::string> values(row.values().begin(), row.values().begin() + first);
  Group& group = groups_[values];
  group.values = values;
  const Measures measures = FromProto(row.measures());
  group.measures += measures;
  total_ += measures;

  // A cause gets its column as soon as the hardware shows that it could have named it.
  const auto note = [&](const std::string& cause, bool could_tell, bool applies) {
    if (could_tell) causes_.insert(cause);
    if (could_tell && applies) group.causes[cause] += measures.samples;
  };
  const auto is_known = [&](Value index) { return value(index) != kUnknownText && value(index) != kFoldedText; };
  const std::vector<absl::string_view> events = absl::StrSplit(value(kEvents), '+');
  saw_branch_ |= value(kOp) == "branch";
  for (const auto& [event, cause, spe_only] : kEventCauses) {
    const bool could_tell = is_known(kEvents) && (!spe_only || source_.kind() == "spe");
    const bool applies = std::ranges::count(events, event) > 0;
    note(std::string(cause), could_tell && (cause != "mispredict" || applies || saw_branch_), applies);
  }
  note("tlb-miss", is_known(kTlb), value(kTlb) == "miss");
  note("locked", is_known(kLocked), value(kLocked) == "yes");
  saw_block_ |= is_known(kBlocked);
  note("blocked-data", is_known(kBlocked), value(kBlocked) == "data");
  note("blocked-addr", is_known(kBlocked), value(kBlocked) == "addr");
  note("icache-miss", is_known(kIcache), value(kIcache) != "L1");

  saw_hazard_ |= value(kHazardStage) != kUnknownText;
  saw_stall_ |= value(kStallStage) != kUnknownText;
  for (const auto& [kind, stage, reason] :
       {std::tuple("hazard", kHazardStage, kHazardReason), {"stall", kStallStage, kStallReason}}) {
    const bool named = value(stage) != kUnknownText && value(stage) != "none" && value(reason) != kFoldedText;
    note(absl::StrCat(kind, ":", value(stage), "/", value(reason)), named, named);
  }
}

std::vector<HazardReport::Stage> HazardReport::Stages() const {
  std::vector<Stage> stages = AllStages(source_.kind());
  std::erase_if(stages, [&](const Stage& stage) { return stage.cycles(total_) == 0; });
  return stages;
}

std::vector<std::string> HazardReport::Causes() const { return {causes_.begin(), causes_.end()}; }

double HazardReport::Cost(const Measures& measures) const {
  const auto cycles = AllStages(source_.kind()).front().cycles;
  return measures.Scaled(cycles(total_) == 0 ? measures.samples : cycles(measures));
}

std::vector<const HazardReport::Group*> HazardReport::Ranked() const {
  std::vector<std::pair<double, const Group*>> costs;
  for (const auto& [values, group] : groups_) costs.emplace_back(Cost(group.measures), &group);
  std::ranges::stable_sort(costs, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<const Group*> ranked;
  for (const auto& [cost, group] : costs) ranked.push_back(group);
  return ranked;
}

double HazardReport::Share(const Group& group) const {
  return 100 * Cost(group.measures) / std::max(Cost(total_), 1.0);
}

std::vector<std::string> HazardReport::Limits() const {
  std::vector<std::string> limits;
  const auto add = [&](bool applies, const char* text) {
    if (applies) limits.emplace_back(text);
  };
  const std::string& kind = source_.kind();
  if (kind == "spe") {
    add(true,
        "SPE times each stage, but cannot tell why an operation waited to issue, nor whether a store blocked it.");
    add(!saw_branch_, "No branches were sampled, so mispredicts are unknown; memd samples them with --ops all.");
  } else if (kind == "pebs") {
    add(true, "PEBS samples only loads and stores, and cannot tell of mispredicts, misalignment or translation time.");
    add(!saw_block_,
        "This processor cannot tell of blocked loads or instruction latency; Sapphire Rapids and later can.");
  } else if (kind == "ibs") {
    add(true,
        "IBS cannot tell whether a store blocked a load, and times only misses; issue is the rest, hits included.");
    add(total_.retire_cycles == 0,
        "Without IBS's raw registers it cannot tell of stages either; record with perf's --raw-samples.");
  } else if (kind == "power") {
    add(true, "POWER names stages and reasons, but cannot tell of TLB misses, misalignment or locks.");
    add(!saw_hazard_,
        "Without the SIER register it cannot tell of hazards either; record with --intr-regs=sier,mmcra.");
    add(saw_hazard_ && !saw_stall_, "The stall reasons of POWER10 and later are not published, so they are unknown.");
    add(saw_hazard_ && !saw_branch_, "Only loads and stores were sampled; memd samples every type with --ops all.");
  } else {
    add(true, "The recording does not say which processor made it, so its latencies cannot be told apart.");
  }
  return limits;
}

}  // namespace memd
