// Finds the addresses that DWARF spells out, without parsing it. A search for the bytes in front of an address is a
// hundred times as fast as a parser. It finds every such address, and a few false ones, which the parser then rules
// out.

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "base/byte_reader.h"

namespace memd {

// Visits each place where a length byte, `opcode` and an address other than 0 follow one another. That is how both
// DW_OP_addr and DW_LNE_set_address are written. What the linker has discarded is left at address 0.
void ForEachMarkedAddress(Bytes bytes, uint8_t opcode, size_t address_bytes, std::endian order,
                          absl::FunctionRef<void(size_t offset, uint64_t address)> visit);

}  // namespace memd
