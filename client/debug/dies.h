// Small steps through DWARF's tree.

#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "daemon/engine/binaries.h"

namespace memd {

// A damaged file can nest without end.
inline constexpr int kMaxDieDepth = 64;

inline void ForEachChild(Dwarf_Die parent, absl::FunctionRef<void(Dwarf_Die&)> visit) {
  Dwarf_Die child;
  for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) visit(child);
}

inline void ForEachRange(Dwarf_Die die, absl::FunctionRef<void(Interval)> visit) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &begin, &end)) > 0;) visit({begin, end});
}

inline std::vector<Interval> RangesOf(Dwarf_Die die) {
  std::vector<Interval> ranges;
  ForEachRange(die, [&](Interval range) { ranges.push_back(range); });
  return ranges;
}

// Empty unless the attribute is one DWARF expression. The operations live as long as the DWARF does.
inline std::span<const Dwarf_Op> ExpressionAt(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&die, attribute, &found), &operations, &count) != 0) return {};
  return {operations, count};
}

inline std::optional<uint64_t> NumberAt(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, attribute, &found), &number) == 0 ? std::optional(number) : std::nullopt;
}

inline std::optional<Dwarf_Die> DieAt(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die other;
  return dwarf_formref_die(dwarf_attr(&die, attribute, &found), &other) != nullptr ? std::optional(other)
                                                                                   : std::nullopt;
}

inline bool Has(Dwarf_Die die, unsigned attribute) { return dwarf_hasattr(&die, attribute) != 0; }
inline int TagOf(Dwarf_Die die) { return dwarf_tag(&die); }
constexpr bool IsStructTag(int tag) {
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// The DIE that a copy of a function, inlined or not, was made from.
inline Dwarf_Die OriginOf(Dwarf_Die function) {
  for (int depth = 0; depth < kMaxDieDepth && Has(function, DW_AT_abstract_origin); ++depth)
    function = DieAt(function, DW_AT_abstract_origin).value_or(function);
  return function;
}

// The DW_LANG constant of its unit, or -1.
inline int LanguageOf(Dwarf_Die die) {
  Dwarf_Die unit;
  return dwarf_diecu(&die, &unit, nullptr, nullptr) == nullptr ? -1 : dwarf_srclang(&unit);
}

// These two look in its declaration too. The name lives as long as the DWARF does.
inline absl::string_view NameOf(Dwarf_Die die, unsigned attribute = DW_AT_name) {
  Dwarf_Attribute found;
  return absl::NullSafeStringView(dwarf_formstring(dwarf_attr_integrate(&die, attribute, &found)));
}

inline std::optional<Dwarf_Die> TypeOf(Dwarf_Die die) {
  Dwarf_Attribute found;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &found), &type) == nullptr) return std::nullopt;
  return type;
}

}  // namespace memd
