// What lies at an offset within a type, and what that is called.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "client/debug/data_type.h"

namespace memd {

// The way from an object down to a scalar or a pointer within it.
struct MemberPath {
  struct Step {
    const DataType* owner;
    const DataType::Member* member;  // Null for an element of an array.
    uint64_t offset;                 // Within `owner`.
  };

  // Whether it leads through that offset of an object of that type.
  bool Passes(const DataType& type, uint64_t offset) const;

  absl::InlinedVector<Step, 4> steps;
  const DataType* leaf = nullptr;
  uint64_t offset_in_leaf = 0;
};

// There are several in a union and among bit fields, and none in padding or outside the object.
using MemberPaths = std::vector<MemberPath>;

// For an access of `bytes`, or 0 if that is not known, at `offset` plus any multiple of `stride`. A stride other than 0
// must be explained by an array on the way.
MemberPaths PathsTo(const DataType& type, uint64_t offset, uint64_t stride, uint64_t bytes);

// Values of the keys with these names. Either may be empty.
struct DataName {
  std::string type;
  std::string field;

  bool operator==(const DataName&) const = default;
};

// Such as {"Order", "Order.legs[].price"}, from the first struct on the way that is the program's own. It leaves out
// indexes, so that elements add up, and ends at a member whose type is a library's.
DataName NameOfObject(const MemberPaths& paths);

// The same after a variable's name: ".slots[].hits".
std::string SuffixOfVariable(const MemberPaths& paths);

}  // namespace memd
