// The tables that a window is made of. One table of all keys would be too large to keep exact, so each role has its own
// keys and its own part of the room.

#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "profile/schema/keys.h"

namespace memd {

struct Role {
  enum class Kind : uint8_t {
    // The pipeline counts it apart from the detail, from every sample or from many of them.
    kTotals,
    // A sum of the detail by fewer keys, which loses less when it is thinned. It is made only once the detail must be.
    kSummary,
    // The same, but it tells keys only for watched lines, and so answers only questions about them.
    kLines,
    // It alone has the keys `stack` and `caller`, whose long values would crowd the other keys out of the detail. The
    // pipeline counts it apart, and only for a source that has stacks. Its room comes on top of the window's.
    kStacks,
    // It has every other key that a window keeps, and so can answer any question that is not about callers.
    kDetail,
  };

  absl::string_view name;
  Kind kind;
  KeyList keys;
  // Its part of a window's bytes, in percent. What it leaves unused goes to the roles after it.
  size_t share;
  // It is never thinned to less than this.
  size_t least_bytes = 0;

  bool is_from_detail() const { return kind == Kind::kSummary || kind == Kind::kLines; }
};

// The smallest first, and the detail last. A stored table names its role and its keys, so this list may change.
std::span<const Role> Roles();
// Null for one that this version does not have.
const Role* RoleOrNull(absl::string_view name);
// For names that the program itself spells.
const Role& RoleNamed(absl::string_view name);

// Whether `keys` has one that only the table of stacks keeps.
bool AsksForStacks(const KeyList& keys);
// Fails, and says what to do instead, unless windows keep all of `keys`.
absl::Status CheckKept(const KeyList& keys);

}  // namespace memd
