// What a few instructions compute, as expressions over values that are not known yet.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace memd::instructions {

enum class Operator : uint8_t {
  kUnknown,  // Equal to nothing but itself.
  kLoaded,   // The same, but known to come from the address `left`.
  kConstant,
  // The rest have two operands. Comparisons give 0 or 1.
  kAdd,
  kSubtract,
  kMultiply,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kShiftRightSigned,
  kEqual,
  kBelow,
  kLess,  // Signed.
};

constexpr bool IsBinary(Operator op) { return op >= Operator::kAdd; }

constexpr uint64_t Compute(Operator op, uint64_t left, uint64_t right) {
  const uint64_t shift = right % 64;
  switch (op) {
    case Operator::kAdd:
      return left + right;
    case Operator::kSubtract:
      return left - right;
    case Operator::kMultiply:
      return left * right;
    case Operator::kAnd:
      return left & right;
    case Operator::kOr:
      return left | right;
    case Operator::kXor:
      return left ^ right;
    case Operator::kShiftLeft:
      return left << shift;
    case Operator::kShiftRight:
      return left >> shift;
    case Operator::kShiftRightSigned:
      return static_cast<uint64_t>(static_cast<int64_t>(left) >> shift);
    case Operator::kEqual:
      return left == right;
    case Operator::kBelow:
      return left < right;
    case Operator::kLess:
      return static_cast<int64_t>(left) < static_cast<int64_t>(right);
    default:
      return 0;
  }
}

class Expressions;

// A 64-bit value. Two that are computed in the same way from the same values compare equal.
struct Value {
  Expressions* owner = nullptr;
  uint32_t id = 0;

  bool operator==(const Value&) const = default;
};

// Operands come before the nodes that use them.
class Expressions {
 public:
  struct Node {
    Operator op = Operator::kUnknown;
    uint32_t left = 0;
    uint32_t right = 0;
    uint64_t constant = 0;

    bool operator==(const Node&) const = default;
  };

  // It starts with that many unknown values, whose ids count from 0.
  explicit Expressions(uint32_t unknowns = 0);
  Expressions(const Expressions&) = delete;
  Expressions& operator=(const Expressions&) = delete;

  Value Unknown() { return Append({}); }
  Value Loaded(Value address) { return Append({.op = Operator::kLoaded, .left = address.id}); }
  Value Constant(uint64_t constant) { return Intern({.op = Operator::kConstant, .constant = constant}); }
  Value Apply(Operator op, Value left, Value right);

  const Node& operator[](uint32_t id) const { return nodes_[id]; }
  uint32_t size() const { return static_cast<uint32_t>(nodes_.size()); }

 private:
  Value Append(const Node& node);
  Value Intern(const Node& node);

  const uint32_t first_unknowns_;
  std::vector<Node> nodes_;
};

inline Value Apply(Operator op, Value left, Value right) { return left.owner->Apply(op, left, right); }
inline Value Apply(Operator op, Value left, uint64_t right) { return Apply(op, left, left.owner->Constant(right)); }

// In each of these, `right` is a Value or a number.
Value operator+(Value left, auto right) { return Apply(Operator::kAdd, left, right); }
Value operator-(Value left, auto right) { return Apply(Operator::kSubtract, left, right); }
Value operator*(Value left, auto right) { return Apply(Operator::kMultiply, left, right); }
Value operator&(Value left, auto right) { return Apply(Operator::kAnd, left, right); }
Value operator|(Value left, auto right) { return Apply(Operator::kOr, left, right); }
Value operator^(Value left, auto right) { return Apply(Operator::kXor, left, right); }
Value operator<<(Value left, auto right) { return Apply(Operator::kShiftLeft, left, right); }
Value operator>>(Value left, auto right) { return Apply(Operator::kShiftRight, left, right); }

inline Value IsZero(Value value) { return Apply(Operator::kEqual, value, 0); }
// Of a value that is 0 or 1.
inline Value Not(Value condition) { return condition ^ 1; }
// Both keep the low `bytes` of the value.
Value ZeroExtend(Value value, int bytes);
Value SignExtend(Value value, int bytes);

}  // namespace memd::instructions
