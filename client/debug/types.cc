#include "client/debug/types.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace memd {
namespace {

struct Member {
  Dwarf_Die type;
  uint64_t offset;
  std::string name;
};

std::optional<uint64_t> NumberAt(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, attribute, &found), &number) == 0 ? std::optional(number) : std::nullopt;
}

bool IsReserved(const std::string& name) {
  return name.size() > 1 && name[0] == '_' && (name[1] == '_' || absl::ascii_isupper(name[1]));
}

// Of several that overlap, the smallest says most: the others are bases with padding, or the rest of a union.
std::optional<Member> MemberAt(Dwarf_Die type, uint64_t offset) {
  std::optional<Member> best;
  uint64_t best_size = ~uint64_t{0};
  ForEachChild(type, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    const std::optional<Dwarf_Die> member_type = TypeOf(child);
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || !member_type ||
        dwarf_hasattr(&child, DW_AT_declaration) != 0) {
      return;
    }
    const std::optional<uint64_t> first_bit = NumberAt(child, DW_AT_data_bit_offset);
    const std::optional<uint64_t> first_byte = first_bit ? *first_bit / 8 : NumberAt(child, DW_AT_data_member_location);
    // A virtual base's place is computed at run time, and an empty one has none.
    if (tag == DW_TAG_inheritance && (!first_byte || SizeOf(*member_type) <= 1)) return;
    const uint64_t size =
        first_bit ? (*first_bit % 8 + NumberAt(child, DW_AT_bit_size).value_or(1) + 7) / 8 : SizeOf(*member_type);
    if (offset - first_byte.value_or(0) >= size || size >= best_size) return;
    best_size = size;
    best = {*member_type, first_byte.value_or(0), NameOf(child)};
  });
  return best;
}

}  // namespace

uint64_t SizeOf(Dwarf_Die type) {
  Dwarf_Word size = 0;
  return dwarf_aggregate_size(&type, &size) == 0 ? size : 0;
}

std::string TypeName(Dwarf_Die type) {
  std::string suffix;
  for (int depth = 0; depth < kMaxDieDepth; ++depth) {
    const int tag = dwarf_tag(&type);
    if (const std::string name = NameOf(type); !name.empty()) return name + suffix;
    if (tag == DW_TAG_subroutine_type) return "function" + suffix;
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type) break;
    if (tag == DW_TAG_array_type) suffix.insert(0, "[]");
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type) suffix.insert(0, "*");
    const std::optional<Dwarf_Die> inner = TypeOf(type);
    if (!inner) return "void" + suffix;
    type = *inner;
  }
  return "(unnamed)" + suffix;
}

std::string PathWithin(Dwarf_Die type, uint64_t offset) {
  std::string path;
  for (int depth = 0; depth < kMaxDieDepth && dwarf_peel_type(&type, &type) == 0; ++depth) {
    if (dwarf_tag(&type) == DW_TAG_array_type) {
      const std::optional<Dwarf_Die> element = TypeOf(type);
      if (!element) break;
      path += "[]";
      type = *element;
      offset %= std::max<uint64_t>(SizeOf(type), 1);
      continue;
    }
    const std::optional<Member> member = MemberAt(type, offset);
    if (!member) break;
    if (!member->name.empty() && !IsReserved(member->name)) path += "." + member->name;
    type = member->type;
    offset -= member->offset;
  }
  return path;
}

}  // namespace memd
