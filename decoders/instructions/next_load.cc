#include "decoders/instructions/next_load.h"

#include <algorithm>
#include <vector>

#include "decoders/instructions/path.h"
#include "decoders/instructions/solver.h"

namespace memd::instructions {
namespace {

// The shortest way from `start` to an instruction with the same bytes as `load`, both included. Empty if there is none
// nearby that avoids calls and indirect jumps.
std::vector<uint32_t> FindWay(const CodeRegion& region, int64_t start, Bytes load) {
  constexpr size_t kMaxVisits = 64;  // A loop that is longer than this does more than to follow pointers.
  struct Visit {
    uint32_t offset;
    size_t from;
  };
  std::vector<Visit> visits;
  const auto visit = [&](int64_t offset, size_t from) {
    if (visits.size() < kMaxVisits && region.IsBoundary(offset) &&
        std::ranges::count(visits, offset, &Visit::offset) == 0) {
      visits.push_back({static_cast<uint32_t>(offset), from});
    }
  };
  visit(start, 0);
  for (size_t i = 0; i < visits.size(); ++i) {
    const uint32_t offset = visits[i].offset;
    if (std::ranges::equal(region.InstructionAt(offset), load)) {
      std::vector<uint32_t> way = {offset};
      for (size_t at = i; at != 0; at = visits[at].from) way.push_back(visits[visits[at].from].offset);
      std::ranges::reverse(way);
      return way;
    }
    const Outline outline = region.OutlineAt(offset);
    if (HasTarget(outline.flow)) visit(offset + outline.distance, i);
    if (FallsThrough(outline.flow)) visit(offset + outline.bytes, i);
  }
  return {};
}

// For each value of one whole turn of a loop, whether it is the same in every turn unless another thread writes memory.
std::vector<bool> FindInvariants(Path& turn) {
  std::vector<Value> unchanged;
  for (int reg = 0; reg < kRegisterCount; ++reg) {
    if (turn.state.Get(reg) == turn.state.Initial(reg)) unchanged.push_back(turn.state.Initial(reg));
  }
  std::vector<uint32_t> stores;
  for (const Effect& effect : turn.effects) {
    for (const MemoryAccess& access : effect.accesses) {
      if (access.kind.op == Op::kStore || access.kind.is_locked) stores.push_back(access.address.id);
    }
  }
  const Expressions& nodes = turn.state.expressions();
  std::vector<bool> is_invariant(nodes.size());
  for (const Value& value : unchanged) is_invariant[value.id] = true;
  for (uint32_t id = 0; id < nodes.size(); ++id) {
    const Expressions::Node& node = nodes[id];
    if (node.op == Operator::kConstant) is_invariant[id] = true;
    if (IsBinary(node.op)) is_invariant[id] = is_invariant[node.left] && is_invariant[node.right];
    if (node.op == Operator::kLoaded)
      is_invariant[id] = is_invariant[node.left] && std::ranges::count(stores, node.left) == 0;
  }
  // A store that moves may reach anything.
  if (!std::ranges::all_of(stores, [&](uint32_t id) { return is_invariant[id]; }))
    is_invariant.assign(nodes.size(), false);
  return is_invariant;
}

// Whether `address`, on a path that starts just after `load`, depends on a register that the load wrote.
bool FollowsChain(InstructionSet& set, Bytes load, Value address) {
  MachineState alone;
  set.Execute(load, alone.Get(kSampleIp), alone);
  const Expressions& nodes = *address.owner;
  std::vector<bool> depends(nodes.size());
  for (int reg = 0; reg < kGeneralRegisters; ++reg)
    depends[alone.Initial(reg).id] = alone.Get(reg) != alone.Initial(reg);
  for (uint32_t id = 0; id <= address.id; ++id) {
    if (IsBinary(nodes[id].op)) depends[id] = depends[nodes[id].left] || depends[nodes[id].right];
  }
  return depends[address.id];
}

}  // namespace

void PlanNextLoad(InstructionSet& set, const CodeRegion& region, uint32_t load, Program& program,
                  Candidate& candidate) {
  const Bytes instruction = region.InstructionAt(load);
  const auto sample_offset = static_cast<uint32_t>(load + instruction.size());
  const std::vector<uint32_t> way = FindWay(region, sample_offset, instruction);
  if (way.empty()) return;
  Path path(set, region, way, way.back() + instruction.size(), sample_offset);
  const MemoryAccess& access = path.effects.back().accesses.front();
  const std::vector<bool> is_invariant = FindInvariants(path);
  Solver solver(set, path.state, Solver::SampleIs::kAtStart, program);
  if (!solver.CanSolve(access.address) || !FollowsChain(set, instruction, access.address)) return;

  const bool is_same_load = way.back() == load;
  Slot comes_back = program.Constant(1);
  for (const Path::Branch& branch : path.branches) {
    if (solver.CanSolve(branch.stays_on_path)) {
      comes_back = program.Apply(Operator::kAnd, comes_back, solver.Solve(branch.stays_on_path));
    } else if (!is_same_load || !is_invariant[branch.stays_on_path.id] ||
               !FindWay(region, branch.other_way, instruction).empty()) {
      return;
    }
  }
  if (comes_back == kNoSlot) return;
  candidate.next = {access.kind, solver.Solve(access.address), comes_back};
  candidate.next_distance = static_cast<int32_t>(way.back() - sample_offset);
}

}  // namespace memd::instructions
