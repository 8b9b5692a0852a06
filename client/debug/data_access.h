// What is known of the place that an instruction accesses.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "client/debug/member_path.h"

namespace memd {

struct DataAccess {
  DataName Name() const;

  const MemberPaths* paths = nullptr;  // Null if its type is not known.
  uint64_t bytes = 0;                  // 0 if unknown.
  std::optional<Dwarf_Die> global = {};
  // For an element of an array of scalars or pointers: the field that points to that array, if one is known to.
  const std::string* array = nullptr;
};

}  // namespace memd
