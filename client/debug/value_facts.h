// What is known about the value in a register or a stack slot, and how that carries through sums and branches.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "client/debug/data_access.h"

namespace memd {

// The numbers `offset + k * stride`, for any k. With a stride of 0 that is one number, and with 1 it is any.
struct Progression {
  uint64_t offset = 0;
  uint64_t stride = 1;

  bool is_exact() const { return stride == 0; }
  void Add(Progression other, uint64_t factor);
  // Takes in the other's numbers, and keeps its own offset.
  void Widen(Progression other);
  bool operator==(const Progression&) const = default;
};

// The value is the address of an object of some type, plus an offset.
struct Pointee {
  // Whether objects of the same type lie beside it. If that is not sure, what lies beyond the object is unknown: it may
  // be the rest of a derived class, or the text after a header.
  enum class Count : uint8_t { kOne, kPerhapsMany, kMany };

  const DataType* type = nullptr;
  Progression at = {0, 0};
  Count count = Count::kPerhapsMany;
  // For a scalar or a pointer, which has no name of its own: the field that this pointer was loaded from, or null.
  const std::string* source = nullptr;

  // Within an array, it makes the offset count from the element that it falls in.
  Pointee Plus(Progression more) const;
  bool operator==(const Pointee&) const = default;
};

struct ValueFacts {
  // All of these hold at once, as when two variables are in one register.
  absl::InlinedVector<Pointee, 2> pointees = {};
  // The value itself or, if `is_in_frame`, its distance from the canonical frame address.
  Progression number = {};
  bool is_in_frame = false;

  static ValueFacts Constant(uint64_t value) { return {.number = {value, 0}}; }
  static ValueFacts InFrame(uint64_t offset) { return {.number = {offset, 0}, .is_in_frame = true}; }

  bool is_constant() const { return number.is_exact() && !is_in_frame; }
  bool is_frame_slot() const { return number.is_exact() && is_in_frame; }
  bool is_unknown() const { return pointees.empty() && !is_in_frame && number.stride == 1; }
  void Learn(const Pointee& pointee);
  bool operator==(const ValueFacts&) const = default;

  template <typename State>
  friend State AbslHashValue(State state, const ValueFacts& facts) {
    for (const Pointee& each : facts.pointees) state = State::combine(std::move(state), each.type, each.at.offset);
    return State::combine(std::move(state), facts.number.offset, facts.number.stride);
  }
};

struct Addend {
  const ValueFacts* facts;
  uint64_t factor;
};
ValueFacts SumOf(std::span<const Addend> addends, uint64_t constant);

// Reasons about the types of one binary, and remembers its searches.
class FactRules {
 public:
  // `types` must outlive it.
  explicit FactRules(TypeTable& types) : types_(types) {}

  // What holds whichever of the two the value is. At the start of a loop, `other` is what a turn has made of it.
  ValueFacts Either(const ValueFacts& one, const ValueFacts& other, bool is_loop);

  // For an access of `bytes` through such a pointer. They stay valid as long as this does.
  const MemberPaths& PathsOf(const Pointee& pointee, uint64_t bytes);

  // What the word at that place points to, if it is a pointer.
  std::optional<Pointee> PointeeAt(const DataAccess& word);
  // The same for the word at `offset` in a value of some type.
  std::optional<Pointee> PointeeIn(const DataType& type, uint64_t offset);

 private:
  std::optional<Pointee> PointeeOf(const MemberPaths& paths);
  std::optional<Pointee> PointeeOf(const MemberPath& path);
  std::optional<Pointee> Either(Pointee one, Pointee other, bool is_loop);
  const DataType* WithNodes(const DataType* type, const DataType& element);

  TypeTable& types_;
  absl::node_hash_map<std::tuple<const DataType*, uint64_t, uint64_t, uint64_t>, MemberPaths> paths_;
  absl::node_hash_map<std::tuple<const MemberPaths*, const void*, const std::string*>, std::string> sources_;
};

}  // namespace memd
