// Reads symbol tables. Whatever does not fit in `max_bytes` is left out, a section at a time.

#pragma once

#include <cstddef>

#include "daemon/host/object.h"
#include "daemon/naming/finder.h"
#include "daemon/naming/symbol_table.h"

namespace memd {

// By file offset.
SymbolTable LoadSymbols(const BinaryFiles& files, size_t max_bytes);
SymbolTable LoadVdsoSymbols(const BinaryFiles& files, size_t max_bytes);

// By the address that `kernel` ran at. Empty unless the finder has that very kernel.
SymbolTable LoadSymbols(const KernelCode& kernel, Finder& finder, size_t max_bytes);

}  // namespace memd
