#include "client/debug/value_facts.h"

#include <algorithm>
#include <numeric>

namespace memd {
namespace {

using Count = Pointee::Count;
using Member = DataType::Member;

// A value keeps this many pointees. The oldest makes way, unless it is the largest.
constexpr size_t kMaxPointees = 4;

uint64_t Magnitude(uint64_t number) { return static_cast<int64_t>(number) < 0 ? -number : number; }

// From 0 up to `divisor`, for negative numbers too.
uint64_t Remainder(uint64_t number, uint64_t divisor) {
  const uint64_t remainder = Magnitude(number) % divisor;
  return static_cast<int64_t>(number) < 0 && remainder != 0 ? divisor - remainder : remainder;
}

// Any stride is a multiple of one byte, and so is no sign of an array of such structs.
bool MayBeElement(const Pointee& pointee) {
  if (pointee.type->kind() == DataType::Kind::kStruct && pointee.type->bytes() == 1) return false;
  return pointee.count != Count::kOne && pointee.type->bytes() != 0 && !pointee.type->is_open_ended();
}

// Whether the two are the same place in two elements of an array.
bool AreInStep(const Pointee& a, const Pointee& b) {
  return (MayBeElement(a) || MayBeElement(b)) && Remainder(a.at.offset - b.at.offset, a.type->bytes()) == 0;
}

bool IsSameMember(const MemberPath::Step& a, const MemberPath::Step& b) { return a.member == b.member; }

const Pointee* PointeeOfType(const ValueFacts& facts, const DataType& type) {
  const auto* found =
      std::ranges::find_if(facts.pointees, [&](const Pointee& each) { return each.type->IsSame(type); });
  return found == facts.pointees.end() ? nullptr : found;
}

// The part of a sum that its pointers make up, if all point into one array of `type`: `end - begin` is a multiple of
// the element's size.
std::optional<Progression> SumWithinArray(std::span<const Addend> pointers, const DataType& type) {
  Progression sum{0, type.bytes()};
  for (const Addend& each : pointers) {
    const Pointee* pointee = PointeeOfType(*each.facts, type);
    if (pointee == nullptr || type.bytes() == 0) return std::nullopt;
    sum.Add(pointee->at, each.factor);
  }
  return sum;
}

ValueFacts SumOfPointers(std::span<const Addend> pointers, Progression rest) {
  uint64_t factors = 0;
  for (const Addend& each : pointers) factors += each.factor;
  ValueFacts sum;
  for (const Pointee& first : pointers[0].facts->pointees) {
    std::optional<Progression> at = factors <= 1 ? SumWithinArray(pointers, *first.type) : std::nullopt;
    if (!at) continue;
    at->Add(rest, 1);
    if (factors == 1) sum.Learn(Pointee{.type = first.type}.Plus(*at));
    if (factors == 0 && at->stride > sum.number.stride) sum.number = *at;
  }
  return sum;
}

}  // namespace

void Progression::Add(Progression other, uint64_t factor) {
  uint64_t step = 0;
  // What is left of a product that wraps around is still a multiple of its powers of two.
  if (__builtin_mul_overflow(other.stride, Magnitude(factor), &step)) step &= -step;
  offset += other.offset * factor;
  stride = std::gcd(stride, step);
}

void Progression::Widen(Progression other) {
  stride = std::gcd(std::gcd(stride, other.stride), Magnitude(other.offset - offset));
}

Pointee Pointee::Plus(Progression more) const {
  Pointee sum = *this;
  if (MayBeElement(sum) && more.stride != 0 && more.stride % type->bytes() == 0) {
    sum.count = Count::kMany;
    more.stride = 0;
  }
  sum.at.Add(more, 1);
  if (sum.count == Count::kMany && MayBeElement(sum)) sum.at.offset = Remainder(sum.at.offset, type->bytes());
  return sum;
}

void ValueFacts::Learn(const Pointee& pointee) {
  // A null pointer often shares its register with an index that starts at 0.
  if (is_constant() && number.offset == 0) return;
  for (Pointee& known : pointees) {
    if (!known.type->IsSame(*pointee.type)) continue;
    if (known.at.offset == pointee.at.offset || AreInStep(known, pointee)) {
      const bool is_in_array = known.at.offset != pointee.at.offset;
      known.count = is_in_array ? Count::kMany : std::max(known.count, pointee.count);
      if (known.source == nullptr) known.source = pointee.source;
      if (pointee.at.is_exact()) known.at = pointee.at;
      known = known.Plus({0, 0});
      return;
    }
  }
  if (pointees.size() == kMaxPointees)
    pointees.erase(pointees.begin() + (pointees[0].type->bytes() > pointees[1].type->bytes() ? 1 : 0));
  pointees.push_back(pointee);
}

ValueFacts SumOf(std::span<const Addend> addends, uint64_t constant) {
  Progression rest{constant, 0};
  absl::InlinedVector<Addend, 2> pointers;
  for (const Addend& each : addends) {
    if (each.facts->is_in_frame || !each.facts->pointees.empty()) {
      pointers.push_back(each);
    } else {
      rest.Add(each.facts->number, each.factor);
    }
  }
  if (pointers.empty()) return {.number = rest};
  if (pointers.size() > 1 || pointers[0].factor != 1) return SumOfPointers(pointers, rest);
  ValueFacts sum = *pointers[0].facts;
  sum.number.Add(rest, 1);
  // One index may choose an element, and another a place within it. Their strides would blur if they were added first.
  for (Pointee& pointee : sum.pointees) {
    for (const Addend& each : addends) {
      Progression index{0, 0};
      if (each.facts != pointers[0].facts) index.Add({0, each.facts->number.stride}, each.factor);
      pointee = pointee.Plus(index);
    }
    pointee = pointee.Plus({rest.offset, 0});
  }
  return sum;
}

ValueFacts FactRules::Either(const ValueFacts& one, const ValueFacts& other, bool is_loop) {
  if (one == other) return one;
  // Nothing is accessed through a null pointer.
  const ValueFacts null = ValueFacts::Constant(0);
  if (one == null && !other.pointees.empty()) return {.pointees = other.pointees};
  if (other == null && !one.pointees.empty()) return {.pointees = one.pointees};

  ValueFacts both;
  // Two places in the frame may be two variables, unless a loop has stepped from one to the other.
  const bool may_be_two_variables = one.is_in_frame && !is_loop && one.number.offset != other.number.offset &&
                                    (one.number.is_exact() || other.number.is_exact());
  if (one.is_in_frame == other.is_in_frame && !may_be_two_variables) {
    both.is_in_frame = one.is_in_frame;
    both.number = one.number;
    both.number.Widen(other.number);
  }
  for (const Pointee& first : one.pointees) {
    for (const Pointee& second : other.pointees) {
      const std::optional<Pointee> common = Either(first, second, is_loop);
      if (!common || PointeeOfType(both, *common->type) != nullptr) continue;
      both.pointees.push_back(*common);
    }
  }
  return both;
}

std::optional<Pointee> FactRules::Either(Pointee one, Pointee other, bool is_loop) {
  if (!one.type->IsSame(*other.type)) {
    // A list's head within some struct, and then one of its nodes.
    const auto contains = [&](const Pointee& outer, const Pointee& inner) {
      const MemberPaths& paths = PathsOf(outer, 1);
      return inner.at.is_exact() && paths.size() == 1 && paths[0].Passes(*inner.type, inner.at.offset);
    };
    if (contains(one, other)) return other;
    return contains(other, one) ? std::optional(one) : std::nullopt;
  }
  const uint64_t distance = Magnitude(one.at.offset - other.at.offset);
  if (distance != 0 && !is_loop && !AreInStep(one, other)) {
    // `choice ? &a->x : &a->y` is not a walk through an array.
    const MemberPaths &first = PathsOf(one, 1), &second = PathsOf({one.type, other.at}, 1);
    if (first.size() != 1 || second.size() != 1 || !std::ranges::equal(first[0].steps, second[0].steps, IsSameMember))
      return std::nullopt;
  }
  one.count = std::max(one.count, other.count);
  if (one.source != nullptr && (other.source == nullptr || *one.source != *other.source)) one.source = nullptr;
  return one.Plus({0, distance}).Plus({0, other.at.stride});
}

const MemberPaths& FactRules::PathsOf(const Pointee& pointee, uint64_t bytes) {
  const auto [entry, is_new] = paths_.try_emplace({pointee.type, pointee.at.offset, pointee.at.stride, bytes});
  if (is_new) entry->second = PathsTo(*pointee.type, pointee.at.offset, pointee.at.stride, bytes);
  return entry->second;
}

std::optional<Pointee> FactRules::PointeeIn(const DataType& type, uint64_t offset) {
  return PointeeOf(PathsOf({&type, {offset, 0}}, kPointerBytes));
}

std::optional<Pointee> FactRules::PointeeAt(const DataAccess& word) {
  std::optional<Pointee> pointee = word.paths == nullptr ? std::nullopt : PointeeOf(*word.paths);
  if (!pointee || pointee->type->kind() == DataType::Kind::kStruct) return pointee;
  const auto [entry, is_new] =
      sources_.try_emplace({word.paths, word.global ? word.global->addr : nullptr, word.array});
  if (is_new) entry->second = word.Name().field;
  if (!entry->second.empty()) pointee->source = &entry->second;
  return pointee;
}

// A word of a union that is used as an address is one of its pointers.
std::optional<Pointee> FactRules::PointeeOf(const MemberPaths& paths) {
  std::optional<Pointee> agreed;
  for (const MemberPath& path : paths) {
    if (!path.leaf->is_pointer() || path.offset_in_leaf != 0) continue;
    const std::optional<Pointee> each = PointeeOf(path);
    if (!each || (agreed && !agreed->type->IsSame(*each->type))) return std::nullopt;
    agreed = each;
  }
  return agreed;
}

std::optional<Pointee> FactRules::PointeeOf(const MemberPath& path) {
  Pointee pointee{&path.leaf->target(),
                  {0, 0},
                  path.leaf->kind() == DataType::Kind::kReference ? Count::kOne : Count::kPerhapsMany};
  size_t inside = path.steps.size();
  if (inside > 0 && path.steps.back().member != nullptr && path.steps.back().member->kind == Member::kVirtualTable) {
    const auto is_first_base = [](const MemberPath::Step& step) {
      return step.member != nullptr && step.member->kind == Member::kBase && step.member->offset == 0;
    };
    for (--inside; inside > 0 && is_first_base(path.steps[inside - 1]);) --inside;
    return Pointee{&types_.VirtualTableOf(*path.steps[inside].owner), {0, 0}, Count::kOne};
  }
  // The nearest container around the pointer may know more about it than its declaration says.
  for (; inside > 0 && path.steps[inside - 1].owner->is_library(); --inside) {
    const DataType& owner = *path.steps[inside - 1].owner;
    const LibraryRole::Kind role = owner.role();
    if (role == LibraryRole::kSequence || role == LibraryRole::kErased) {
      if (role == LibraryRole::kErased && owner.element() != nullptr) pointee.type = owner.element();
      pointee.count = Count::kMany;
      break;
    }
    if (role == LibraryRole::kPastEnd) {
      pointee = {pointee.type, {pointee.type->bytes(), 0}, Count::kOne};
      break;
    }
    if ((role == LibraryRole::kLinked || role == LibraryRole::kNode) && owner.element() != nullptr) {
      pointee.type = WithNodes(pointee.type, *owner.element());
      break;
    }
  }
  return pointee.type->kind() == DataType::Kind::kVoid ? std::nullopt : std::optional(pointee);
}

// A hash table's buckets are pointers to links.
const DataType* FactRules::WithNodes(const DataType* type, const DataType& element) {
  if (type->role() == LibraryRole::kLinks) return &types_.NodeOf(*type, element);
  const bool is_bucket = type->is_pointer() && type->target().role() == LibraryRole::kLinks;
  return is_bucket ? &types_.PointerTo(types_.NodeOf(type->target(), element)) : type;
}

}  // namespace memd
