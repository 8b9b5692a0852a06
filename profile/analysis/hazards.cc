#include "profile/analysis/hazards.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "profile/schema/keys.h"

namespace memd {
namespace {

using Abilities = v1::Abilities;

struct EventCause {
  uint32_t event;
  const char* cause;
  bool is_arms;
};

constexpr EventCause kEventCauses[] = {{event::kAlignment, "misaligned", false},
                                       {event::kL1dMiss, "l1d-miss", false},
                                       {event::kPartialPredicate, "sve-pred-partial", true},
                                       {event::kEmptyPredicate, "sve-pred-empty", true}};

uint64_t Latency(const Measures& m) { return m.scaled_weight; }
uint64_t Issue(const Measures& m) { return m.scaled_issue_cycles; }
uint64_t Translation(const Measures& m) { return m.scaled_translation_cycles; }
uint64_t Retire(const Measures& m) { return m.scaled_retire_cycles; }
// SPE's latency includes the other two.
uint64_t Execution(const Measures& m) { return Latency(m) - std::min(Latency(m), Issue(m) + Translation(m)); }
// Intel's and AMD's does not.
uint64_t Instruction(const Measures& m) { return Latency(m) + Issue(m); }
uint64_t TagToRetire(const Measures& m) { return Instruction(m) + Retire(m); }

std::vector<HazardReport::Stage> AllStages(Abilities::Stages stages) {
  switch (stages) {
    case Abilities::STAGES_WITHIN_LATENCY:
      return {{"total", Latency}, {"issue", Issue}, {"translation", Translation}, {"execution", Execution}};
    case Abilities::STAGES_AROUND_ACCESS:
      return {{"total", Instruction}, {"issue", Issue}, {"access", Latency}, {"retire", Retire}};
    case Abilities::STAGES_AROUND_MISS:
      return {{"total", TagToRetire},
              {"issue", Issue},
              {"translation", Translation},
              {"miss", Latency},
              {"retire", Retire}};
    default:
      return {{"total", Latency}, {"dispatch", Issue}, {"finish", Retire}};
  }
}

// "stall:lsu/dcache-miss"
std::string StageCause(absl::string_view kind, uint64_t hazard) {
  const auto value = [&](absl::string_view part) {
    const Key& key = *KeyNamed(absl::StrCat(kind, "_", part));
    return key.values[key.field.Get(hazard)];
  };
  return absl::StrCat(kind, ":", value("stage"), "/", value("reason"));
}

}  // namespace

void ForEachCause(const Access& access, const Hazard& hazard, Abilities::Stages stages,
                  absl::FunctionRef<void(const std::string&, bool)> take) {
  if (access.events != event::kUnreported) {
    const bool mispredicted = (access.events & event::kBranchMiss) != 0;
    if (mispredicted || access.op == Op::kBranch) take("mispredict", mispredicted);
    for (const auto& [event, cause, is_arms] : kEventCauses) {
      if (!is_arms || stages == Abilities::STAGES_WITHIN_LATENCY) take(cause, (access.events & event) != 0);
    }
  }
  if (access.tlb != Tlb::kUnknown) take("tlb-miss", access.tlb == Tlb::kMiss);
  if (access.locked != Locked::kUnknown) take("locked", access.locked == Locked::kYes);
  if (access.blocked != Blocked::kUnknown) {
    take("blocked-data", access.blocked == Blocked::kData);
    take("blocked-addr", access.blocked == Blocked::kAddr);
  }
  if (hazard.fetch != FetchSource::kUnknown) take("icache-miss", hazard.fetch != FetchSource::kL1);
  if (hazard.hazard_stage > Stage::kNone) take(StageCause("hazard", hazard.Pack()), true);
  if (hazard.stall_stage > Stage::kNone) take(StageCause("stall", hazard.Pack()), true);
}

std::string HazardReport::Group::CausesText() const {
  std::vector<std::pair<std::string, Estimate>> ranked;
  for (const auto& [cause, own] : causes) ranked.emplace_back(cause, own.AccessShare(measures));
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& cause) { return cause.second.value; });
  return absl::StrJoin(ranked, ", ", [](std::string* out, const auto& cause) {
    const auto [percent, margin] = cause.second;
    // A tenth is shown where it is not mere noise, or where the figure would be 0 without it.
    const bool shows_tenths = percent < 0.95 || (percent < 9.95 && margin < 1);
    absl::StrAppendFormat(out, "%s %s%.*f%%", cause.first, margin > percent / 2 ? "~" : "", shows_tenths ? 1 : 0,
                          percent);
  });
}

void HazardReport::Add(const TypedRow& row) {
  std::vector<std::string> values;
  for (const std::string& key : group_keys_) values.push_back(row[key]);
  Group& group = groups_[values];
  group.values = std::move(values);
  group.measures += row.measures();
  total_ += row.measures();

  const Access& access = row.access();
  const Hazard hazard = row.hazard();
  // A cause gets its column as soon as the hardware shows that it could have named it.
  ForEachCause(access, hazard, stages_, [&](const std::string& cause, bool applies) {
    causes_.insert(cause);
    if (applies) group.causes[cause] += row.measures();
  });
  saw_branch_ |= access.op == Op::kBranch;
  saw_block_ |= access.blocked != Blocked::kUnknown;
  saw_hazard_ |= hazard.hazard_stage != memd::Stage::kUnknown;
  saw_stall_ |= hazard.stall_stage != memd::Stage::kUnknown;
}

std::vector<HazardReport::Stage> HazardReport::Stages() const {
  std::vector<Stage> stages = AllStages(stages_);
  std::erase_if(stages, [&](const Stage& stage) { return stage.cycles(total_) == 0; });
  return stages;
}

std::vector<std::string> HazardReport::Causes() const { return {causes_.begin(), causes_.end()}; }

uint64_t HazardReport::Cost(const Measures& measures) const {
  const auto cycles = AllStages(stages_).front().cycles;
  return cycles(total_) == 0 ? measures.accesses : cycles(measures);
}

std::vector<const HazardReport::Group*> HazardReport::Ranked() const {
  std::vector<std::pair<uint64_t, const Group*>> costs;
  for (const auto& [values, group] : groups_)
    costs.emplace_back(std::ranges::count(values, kFoldedText) > 0 ? 0 : Cost(group.measures), &group);
  std::ranges::stable_sort(costs, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<const Group*> ranked;
  for (const auto& [cost, group] : costs) ranked.push_back(group);
  return ranked;
}

Estimate HazardReport::Share(const Group& group) const {
  return group.measures.CyclesShare(Cost(group.measures), Cost(total_), total_);
}

std::vector<std::string> HazardReport::Limits() const {
  std::vector<std::string> limits;
  const auto add = [&](bool applies, const char* text) {
    if (applies) limits.emplace_back(text);
  };
  if (stages_ == Abilities::STAGES_WITHIN_LATENCY) {
    add(true,
        "SPE times each stage, but cannot tell why an operation waited to issue, nor whether a store blocked it.");
    add(!saw_branch_, "No branches were sampled, so mispredicts are unknown; memd samples them with --ops all.");
  } else if (stages_ == Abilities::STAGES_AROUND_ACCESS) {
    add(true, "PEBS samples only loads and stores, and cannot tell of mispredicts, misalignment or translation time.");
    add(!saw_block_,
        "This processor cannot tell of blocked loads or instruction latency; Sapphire Rapids and later can.");
  } else if (stages_ == Abilities::STAGES_AROUND_MISS) {
    add(true,
        "IBS cannot tell whether a store blocked a load, and times only misses; issue is the rest, hits included.");
    add(Retire(total_) == 0,
        "Without IBS's raw registers it cannot tell of stages either; record with perf's --raw-samples.");
  } else if (stages_ == Abilities::STAGES_WITH_REASONS) {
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
