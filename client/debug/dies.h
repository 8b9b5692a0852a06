// Small steps through DWARF's tree.

#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "daemon/engine/binaries.h"

namespace memd {

// A damaged file can nest without end.
inline constexpr int kMaxDieDepth = 64;

inline void ForEachChild(Dwarf_Die parent, absl::FunctionRef<void(Dwarf_Die&)> visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) visit(child);
}

inline void ForEachDescendant(Dwarf_Die parent, absl::FunctionRef<void(Dwarf_Die&)> visit, int depth = 0) {
  if (depth == kMaxDieDepth) return;
  ForEachChild(parent, [&](Dwarf_Die& child) {
    visit(child);
    ForEachDescendant(child, visit, depth + 1);
  });
}

inline void ForEachRange(Dwarf_Die die, absl::FunctionRef<void(Interval)> visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &begin, &end)) > 0;) visit({begin, end});
}

// These look in its declaration too.
inline std::string NameOf(Dwarf_Die die, unsigned attribute = DW_AT_name) {
  Dwarf_Attribute found;
  const char* name = dwarf_formstring(dwarf_attr_integrate(&die, attribute, &found));
  return name == nullptr ? "" : name;
}

inline std::optional<Dwarf_Die> TypeOf(Dwarf_Die die) {
  Dwarf_Attribute found;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &found), &type) == nullptr) return std::nullopt;
  return type;
}

}  // namespace memd
