// Go programs ship stripped, but their runtime needs a table of all functions for its tracebacks, the "pclntab".

#pragma once

#include "daemon/naming/elf_file.h"
#include "daemon/naming/symbol_table.h"

namespace memd {

// Adds the functions of a program built by Go 1.16 or later, and nothing for any other file.
void AddGoFunctions(const ElfFile& elf, SymbolTable::Builder& table);

}  // namespace memd
