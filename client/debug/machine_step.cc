#include "client/debug/machine_step.h"

#include <elf.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/bits.h"

namespace memd {
namespace {

using instructions::Operator;
using instructions::Value;
using Temporary = MachineStep::Temporary;

constexpr uint16_t kWordBytes = 8;
constexpr int kNarrowBits = 32;

constexpr CallingConvention kConventions[] = {
    // It preserves rbx, rsp, rbp, and r12 to r15.
    {EM_X86_64, Architecture::kX86, 16, 4, 5, 0, 0xF038, 8, {0, 2, 1, 3, 6, 7, 5, 4}},
    // It preserves x19 to x29, and sp.
    {EM_AARCH64, Architecture::kArm64, 32, 31, 29, 0, 0xBFF80000, 0, {0, 1, 2, 3, 4, 5, 6, 7}},
};

// Turns the expressions of one instruction into sums.
class Linearizer {
 public:
  Linearizer(const instructions::Expressions& nodes, MachineStep& step) : nodes_(nodes), step_(step) {}

  LinearSum Of(uint32_t id) {
    if (id < MachineStep::kFirstTemporary) return LinearSum::Of(id);
    const instructions::Expressions::Node& node = nodes_[id];
    if (node.op == Operator::kConstant) return {.constant = node.constant};
    if (node.op == Operator::kLoaded) return Add({Temporary::kLoaded, Of(node.left)});
    if (node.op == Operator::kAdd || node.op == Operator::kSubtract) {
      LinearSum sum = Of(node.left);
      sum.Add(Of(node.right), node.op == Operator::kAdd ? 1 : -1);
      return sum;
    }
    const std::optional<uint64_t> right = IsBinary(node.op) ? ConstantAt(node.right) : std::nullopt;
    if (right) return WithConstant(node.op, node.left, *right);
    return node.op == Operator::kMultiply ? Add({Temporary::kProduct, Of(node.left), Of(node.right)}) : Add({});
  }

 private:
  std::optional<uint64_t> ConstantAt(uint32_t id) const {
    return nodes_[id].op == Operator::kConstant ? std::optional(nodes_[id].constant) : std::nullopt;
  }

  LinearSum WithConstant(Operator op, uint32_t left, uint64_t right) {
    LinearSum sum;
    if (op == Operator::kMultiply || op == Operator::kShiftLeft) {
      sum.Add(Of(left), op == Operator::kMultiply ? right : Bit(static_cast<int>(right % 64)));
    } else if (op == Operator::kAnd && right == LowBits(kNarrowBits)) {
      sum = Narrow(left);
    } else if (op == Operator::kAnd && right != 0) {
      sum.Add(Add({}), Bit(std::countr_zero(right)));
    } else if (op == Operator::kShiftRightSigned && right == kNarrowBits && nodes_[left].op == Operator::kShiftLeft &&
               ConstantAt(nodes_[left].right) == kNarrowBits) {
      sum = Narrow(nodes_[left].left);
    } else {
      sum = Add({});
    }
    return sum;
  }

  // An index of 32 bits is taken not to overflow.
  LinearSum Narrow(uint32_t id) {
    if (nodes_[id].op == Operator::kLoaded) return Add({});
    LinearSum sum;
    sum.Add(Of(id), 1, /*is_narrow=*/true);
    sum.constant = static_cast<int32_t>(sum.constant);
    return sum;
  }

  LinearSum Add(Temporary temporary) {
    step_.temporaries.push_back(std::move(temporary));
    return LinearSum::Of(MachineStep::kFirstTemporary + step_.temporaries.size() - 1);
  }

  const instructions::Expressions& nodes_;
  MachineStep& step_;
};

}  // namespace

void LinearSum::Add(const LinearSum& other, uint64_t factor, bool is_narrow) {
  const auto key = [](const Term& term) { return std::pair(term.value, term.is_narrow); };
  constant += other.constant * factor;
  for (Term term : other.terms) {
    term = {term.value, term.is_narrow || is_narrow, term.factor * factor};
    auto* at = std::ranges::lower_bound(terms, key(term), {}, key);
    if (at == terms.end() || key(*at) != key(term)) {
      at = terms.insert(at, term);
    } else {
      at->factor += term.factor;
    }
    if (at->factor == 0) terms.erase(at);
  }
}

MachineStep StepOf(instructions::InstructionSet& set, Bytes instruction, uint64_t address) {
  const instructions::Outline outline = set.Scan(instruction);
  MachineStep step{.address = address, .flow = outline.flow, .target = address + outline.distance};
  if (outline.flow == instructions::Flow::kPadding || outline.flow == instructions::Flow::kJump) return step;

  instructions::MachineState state;
  const instructions::Effect effect = set.Execute(instruction, state.Constant(address), state);
  Linearizer sums(state.expressions(), step);
  for (const instructions::MemoryAccess& each : effect.accesses) {
    const Value at = each.kind.is_thread_relative ? state.Unknown() : each.first_address.value_or(each.address);
    MachineStep::Access access{each.kind, sums.Of(at.id)};
    if (each.kind.bytes == kWordBytes * each.stored.size()) {
      for (const Value stored : each.stored) access.stored.push_back(sums.Of(stored.id));
    }
    step.accesses.push_back(std::move(access));
  }
  if (effect.callee) step.callee = sums.Of(effect.callee->id);
  for (int reg = 0; reg < instructions::kGeneralRegisters && !effect.callee; ++reg) {
    if (effect.choice && effect.choice->reg == reg) {
      step.writes.push_back({reg, sums.Of(effect.choice->first.id), sums.Of(effect.choice->second.id)});
    } else if (state.Get(reg) != state.Initial(reg)) {
      step.writes.push_back({reg, sums.Of(state.Get(reg).id)});
    }
  }
  // The address of a thread's own variable is not that of a global.
  if (!effect.accesses.empty() && effect.accesses[0].kind.is_thread_relative)
    std::ranges::fill(step.temporaries, Temporary{});
  return step;
}

const CallingConvention* CallingConvention::Of(uint16_t elf_machine) {
  const CallingConvention* found = std::ranges::find(kConventions, elf_machine, &CallingConvention::elf_machine);
  return found == std::end(kConventions) ? nullptr : found;
}

std::optional<int> CallingConvention::FromDwarf(uint64_t number) const {
  if (number < first_dwarf_registers.size()) return first_dwarf_registers[number];
  return std::cmp_less(number, registers) ? std::optional(static_cast<int>(number)) : std::nullopt;
}

}  // namespace memd
