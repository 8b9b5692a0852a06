#include "decoders/instructions/planner.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/status_macros.h"
#include "decoders/instructions/arm64.h"
#include "decoders/instructions/capstone.h"
#include "decoders/instructions/next_load.h"
#include "decoders/instructions/path.h"
#include "decoders/instructions/power.h"
#include "decoders/instructions/solver.h"
#include "decoders/instructions/x86.h"

namespace memd::instructions {
namespace {

using Role = Candidate::Role;

// How many instructions before a sample are read: for an access that may be fused with a branch, for evidence of the
// path, and to recover an address that is lost. Each takes about a microsecond.
constexpr size_t kShortPath = 2, kUsualPath = 6, kLongPath = 16;
// Jumps to one place that are looked at. Any more count as one that nothing rules out.
constexpr size_t kMaxJumps = 12;

class Planner {
 public:
  Planner(InstructionSet& set, const CodeRegion& region, uint32_t offset)
      : set_(set), region_(region), offset_(offset) {
    plan_.address_mask = set.address_mask();
  }

  AccessPlan Plan(SamplePosition position) && {
    if (position != SamplePosition::kAfter || region_.OutlineAt(offset_).flow == Flow::kRepeat) {
      AddInstructionAtSample(position == SamplePosition::kAfter);
    }
    if (position == SamplePosition::kAfter) AddPredecessors();
    plan_.program.ShrinkToFit();
    plan_.candidates.shrink_to_fit();
    return std::move(plan_);
  }

 private:
  void AddInstructionAtSample(bool only_if_repeated) {
    Path path(set_, region_, std::array{offset_}, offset_, offset_);
    Effect& effect = path.effects.front();
    const bool is_repeated = !effect.accesses.empty() && effect.accesses.front().kind.is_repeated;
    if (only_if_repeated && !is_repeated) return;
    for (MemoryAccess& access : effect.accesses) access.address = access.first_address.value_or(access.address);
    Solver solver(set_, path.state, Solver::SampleIs::kAtStart, plan_.program);
    Candidate candidate = Describe(offset_, effect, solver);
    if (is_repeated) {
      candidate.role = Role::kUnderWay;
      candidate.is_possible = candidate.first.is_exact;
    }
    plan_.candidates.push_back(candidate);
  }

  void AddPredecessors() {
    std::vector<uint32_t> sources;
    bool has_unseen = false;
    const std::optional<uint32_t> previous = region_.Previous(offset_);
    const Flow flow = previous ? region_.OutlineAt(*previous).flow : Flow::kStop;
    if (previous && FallsThrough(flow) && !IsUnreachablePadding(*previous)) sources.push_back(*previous);
    const std::vector<uint32_t> jumps = region_.JumpsTo(offset_);
    for (const uint32_t source : std::span(jumps).first(std::min(jumps.size(), kMaxJumps))) {
      has_unseen |= source == CodeRegion::kElsewhere;
      if (source != CodeRegion::kElsewhere && std::ranges::count(sources, source) == 0) sources.push_back(source);
    }
    const bool is_entry = offset_ == 0 && has_unseen;
    if ((!previous && !is_entry) || jumps.size() > kMaxJumps) plan_.candidates.push_back({.role = Role::kUnseen});
    if (has_unseen || flow == Flow::kCall || sources.empty()) {
      plan_.candidates.push_back({.role = Role::kUnseen, .op = Op::kBranch});
    }
    const bool is_alone = plan_.candidates.empty() && sources.size() == 1;
    for (const uint32_t source : sources) AddPredecessor(source, is_alone);
  }

  bool IsUnreachablePadding(uint32_t offset) const {
    constexpr int kMaxNops = 16;  // Enough to align to 64 bytes.
    for (int nops = 0; nops < kMaxNops; ++nops) {
      const std::optional<uint32_t> previous = region_.Previous(offset);
      if (region_.OutlineAt(offset).flow != Flow::kPadding || region_.IsJumpedTo(offset) || !previous) break;
      const Flow flow = region_.OutlineAt(*previous).flow;
      if (!FallsThrough(flow)) return flow != Flow::kCall;
      offset = *previous;
    }
    return false;
  }

  // Up to `length` instructions that must have run one after the other, of which the last is `last`.
  std::vector<uint32_t> WayTo(uint32_t last, size_t length) const {
    std::vector<uint32_t> way = {last};
    while (way.size() < length) {
      const std::optional<uint32_t> previous = region_.Previous(way.back());
      if (!previous) break;
      const Flow flow = region_.OutlineAt(*previous).flow;
      if (flow == Flow::kCall) break;
      std::vector<uint32_t> sources = region_.JumpsTo(way.back());
      if (FallsThrough(flow) && !IsUnreachablePadding(*previous)) sources.push_back(*previous);
      // Where nothing falls through, an indirect jump is too likely to rely on the one jump that is in sight.
      if (sources.size() != 1 || sources[0] == CodeRegion::kElsewhere ||
          (sources[0] != *previous && !region_.is_closed()))
        break;
      way.push_back(sources[0]);
    }
    std::ranges::reverse(way);
    return way;
  }

  void AddPredecessor(uint32_t source, bool is_alone) {
    // Where a jump that is out of sight may lead here too, even a lone access is held against the registers.
    const bool is_certain = is_alone && region_.is_closed();
    const bool may_be_fused = region_.OutlineAt(source).flow == Flow::kConditional;
    Candidate candidate =
        is_alone ? Follow(source, may_be_fused ? kShortPath : 1, false) : Follow(source, kUsualPath, true);
    if (candidate.HasLostAddress()) {
      candidate = Follow(source, kLongPath, !is_certain);
    } else if (is_alone && !is_certain && IsMemory(candidate.op)) {
      candidate = Follow(source, kUsualPath, true);
    }
    if (candidate.HasLostAddress() && candidate.op == Op::kLoad && candidate.role == Role::kPlain) {
      PlanNextLoad(set_, region_, source, plan_.program, candidate);
    }
    plan_.candidates.push_back(candidate);
  }

  Candidate Follow(uint32_t source, size_t length, bool wants_evidence) {
    const std::vector<uint32_t> way = WayTo(source, length);
    Path path(set_, region_, way, offset_, offset_);
    size_t waited = way.size() - 1;
    const bool is_fused = waited > 0 && region_.OutlineAt(source).flow == Flow::kConditional &&
                          path.effects[waited - 1].fuses_with_branch;
    if (is_fused) --waited;
    Solver solver(set_, path.state, Solver::SampleIs::kAtEnd, plan_.program);
    Candidate candidate = Describe(way[waited], path.effects[waited], solver);
    if (is_fused) candidate.role = Role::kFused;
    if (!wants_evidence) return candidate;

    std::vector<Slot> conditions = solver.Evidence();
    for (const Path::Branch& branch : path.branches) conditions.push_back(solver.Solve(branch.stays_on_path));
    for (const Slot condition : conditions) {
      // A condition that does not fit into the program is left out, which only rules out less.
      const Slot both = candidate.is_possible == kNoSlot
                            ? condition
                            : plan_.program.Apply(Operator::kAnd, candidate.is_possible, condition);
      if (both != kNoSlot) candidate.is_possible = both;
    }
    return candidate;
  }

  Candidate Describe(uint32_t instruction, const Effect& effect, Solver& solver) const {
    const auto plan = [&](const MemoryAccess& access) -> PlannedAccess {
      const Slot happens = access.happens ? solver.Solve(*access.happens) : kNoSlot;
      if (access.happens && happens == kNoSlot) return {access.kind};
      return {access.kind, solver.Solve(access.address), happens};
    };
    Candidate candidate{.distance = static_cast<int32_t>(instruction - offset_)};
    if (!effect.accesses.empty()) {
      candidate.first = plan(effect.accesses.front());
      if (effect.accesses.size() > 1) candidate.second = plan(effect.accesses.back());
      candidate.op = candidate.first.kind.op;
    } else if (effect.is_understood) {
      candidate.op = region_.OutlineAt(instruction).flow <= Flow::kPadding ? Op::kOther : Op::kBranch;
    }
    return candidate;
  }

  InstructionSet& set_;
  const CodeRegion& region_;
  const uint32_t offset_;
  AccessPlan plan_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<InstructionSet>> OpenInstructionSet(Architecture architecture) {
  if (architecture == Architecture::kPower) return MakePower();
  ASSIGN_OR_RETURN(std::unique_ptr<Capstone> capstone, Capstone::Open(architecture, Capstone::Use::kOperands));
  return architecture == Architecture::kX86 ? MakeX86(std::move(capstone)) : MakeArm64(std::move(capstone));
}

AccessPlan PlanAccess(InstructionSet& set, const CodeRegion& region, uint32_t offset, SamplePosition position) {
  return region.IsBoundary(offset) ? Planner(set, region, offset).Plan(position) : AccessPlan{};
}

}  // namespace memd::instructions
