#include "decoders/instructions/expression.h"

#include <algorithm>

#include "base/bits.h"

namespace memd::instructions {
namespace {

// Whether `x op constant` is x.
bool IsIdentity(Operator op, uint64_t constant) {
  if (op == Operator::kAnd) return constant == LowBits(64);
  if (op == Operator::kMultiply) return constant == 1;
  return op < Operator::kEqual && constant == 0;
}

}  // namespace

Expressions::Expressions(uint32_t unknowns) : first_unknowns_(unknowns) {
  constexpr size_t kUsualNodes = 128;  // The registers, and a dozen instructions.
  nodes_.reserve(kUsualNodes);
  nodes_.resize(unknowns);
}

Value Expressions::Apply(Operator op, Value left, Value right) {
  const Node a = nodes_[left.id], b = nodes_[right.id];
  if (b.op == Operator::kConstant) {
    if (a.op == Operator::kConstant) return Constant(Compute(op, a.constant, b.constant));
    if (IsIdentity(op, b.constant)) return left;
    // A 32-bit copy of a 32-bit result is that result.
    const bool is_masked_twice = op == Operator::kAnd && a.op == op && nodes_[a.right].op == Operator::kConstant;
    if (is_masked_twice && (nodes_[a.right].constant & ~b.constant) == 0) return left;
  }
  if (left == right && (op == Operator::kXor || op == Operator::kSubtract)) return Constant(0);
  if (left == right && (op == Operator::kAnd || op == Operator::kOr)) return left;
  return Intern({.op = op, .left = left.id, .right = right.id});
}

Value Expressions::Append(const Node& node) {
  nodes_.push_back(node);
  return {this, size() - 1};
}

Value Expressions::Intern(const Node& node) {
  const auto found = std::find(nodes_.begin() + std::max({node.left, node.right, first_unknowns_}), nodes_.end(), node);
  return found == nodes_.end() ? Append(node) : Value{this, static_cast<uint32_t>(found - nodes_.begin())};
}

Value ZeroExtend(Value value, int bytes) { return bytes >= 8 ? value : value & LowBits(8 * bytes); }

Value SignExtend(Value value, int bytes) {
  const int unused_bits = 64 - 8 * bytes;
  return bytes >= 8 ? value : Apply(Operator::kShiftRightSigned, value << unused_bits, unused_bits);
}

}  // namespace memd::instructions
