#include "decoders/instructions/solver.h"

#include <optional>

namespace memd::instructions {

Solver::Solver(const InstructionSet& set, MachineState& state, SampleIs sample_is, Program& program)
    : set_(set), nodes_(state.expressions()), program_(program) {
  sampled_.reserve(kRegisterCount);
  for (int reg = 0; reg < kRegisterCount; ++reg) {
    if (reg != kSampleIp && !set.Locate(reg)) continue;
    sampled_.push_back({reg, (sample_is == SampleIs::kAtStart ? state.Initial(reg) : state.Get(reg)).id});
  }
  recipes_.resize(nodes_.size());
  for (const auto& [reg, id] : sampled_) recipes_[id] = {.kind = Recipe::kRegister, .left = static_cast<uint32_t>(reg)};
  do {
    DeriveForward();
  } while (DeriveInverses());
}

void Solver::DeriveForward() {
  for (uint32_t id = 0; id < recipes_.size(); ++id) {
    const Expressions::Node& node = nodes_[id];
    if (node.op == Operator::kConstant) {
      recipes_[id] = {.kind = Recipe::kConstant};
    } else if (!IsKnown(id) && IsBinary(node.op) && IsKnown(node.left) && IsKnown(node.right)) {
      recipes_[id] = {Recipe::kForward, node.op, node.left, node.right};
    }
  }
}

bool Solver::DeriveInverses() {
  bool has_learned = false;
  for (auto id = static_cast<uint32_t>(recipes_.size()); id-- > 0;) {
    const auto [op, left, right, constant] = nodes_[id];
    const bool can_be_undone = op == Operator::kAdd || op == Operator::kSubtract || op == Operator::kXor;
    if (!can_be_undone || !IsKnown(id) || IsKnown(left) == IsKnown(right)) continue;
    const uint32_t known = IsKnown(left) ? left : right, missing = IsKnown(left) ? right : left;
    if (op == Operator::kSubtract) {
      recipes_[missing] = {Recipe::kInverse, missing == left ? Operator::kAdd : Operator::kSubtract, known, id};
    } else {
      recipes_[missing] = {Recipe::kInverse, op == Operator::kAdd ? Operator::kSubtract : op, id, known};
    }
    has_learned = true;
  }
  return has_learned;
}

Slot Solver::Emit(uint32_t id) {
  Recipe& recipe = recipes_[id];
  if (recipe.slot != kNoSlot || recipe.kind == Recipe::kNone) return recipe.slot;
  if (recipe.kind == Recipe::kConstant) {
    recipe.slot = program_.Constant(nodes_[id].constant);
  } else if (recipe.kind == Recipe::kRegister) {
    recipe.slot = EmitRegister(static_cast<int>(recipe.left));
  } else {
    const Slot left = Emit(recipe.left);
    recipe.slot = program_.Apply(recipe.op, left, Emit(recipe.right));
  }
  if (recipe.slot == kNoSlot) recipe.kind = Recipe::kNone;  // The program is full. Trying again could take very long.
  return recipe.slot;
}

Slot Solver::EmitRegister(int reg) {
  const std::optional<SampledAt> at = set_.Locate(reg);
  if (!at) return program_.Ip();
  const Slot word = program_.Register(at->index);
  if (!at->is_flag) return word;
  const Slot shifted = program_.Apply(Operator::kShiftRight, word, program_.Constant(at->bit));
  return program_.Apply(Operator::kAnd, shifted, program_.Constant(1));
}

std::vector<Slot> Solver::Evidence() {
  // A value that was found by undoing a step would only confirm that step.
  const auto is_independent = [&](uint32_t id) { return IsKnown(id) && recipes_[id].kind != Recipe::kInverse; };
  std::vector<Slot> conditions;
  for (const auto& [reg, id] : sampled_) {
    const Expressions::Node& node = nodes_[id];
    Slot expected = kNoSlot;
    if (recipes_[id].kind != Recipe::kRegister || recipes_[id].left != static_cast<uint32_t>(reg)) {
      expected = Emit(id);  // A constant, or a copy of another register.
    } else if (IsBinary(node.op) && is_independent(node.left) && is_independent(node.right)) {
      const Slot left = Emit(node.left);
      expected = program_.Apply(node.op, left, Emit(node.right));
    } else if (node.op == Operator::kAnd && is_independent(node.right)) {
      const Slot mask = Emit(node.right);  // As after a load of one byte: no other bit is set.
      expected = program_.Apply(Operator::kAnd, mask, EmitRegister(reg));
    }
    if (expected != kNoSlot) conditions.push_back(program_.Apply(Operator::kEqual, expected, EmitRegister(reg)));
  }
  return conditions;
}

}  // namespace memd::instructions
