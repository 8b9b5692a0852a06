// Names types, and what lies at an offset within one.

#pragma once

#include <cstdint>
#include <string>

#include "client/debug/dies.h"

namespace memd {

// "Stats*[]", without qualifiers.
std::string TypeName(Dwarf_Die type);

// ".slots[].hits". It leaves out indexes, so that elements add up, and the standard library's inner members.
std::string PathWithin(Dwarf_Die type, uint64_t offset);

// 0 if unknown.
uint64_t SizeOf(Dwarf_Die type);

}  // namespace memd
