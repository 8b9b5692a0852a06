// The stubs through which a binary calls into others. They have no symbols of their own.

#pragma once

#include <cstdint>
#include <vector>

#include "daemon/naming/elf_file.h"

namespace memd {

struct PltStub {
  uint64_t address;
  uint32_t size;
  uint32_t target;  // An index into .dynsym.
};

// For x86-64 and arm64, in order of their targets. Linkers differ in their layouts, so each stub is decoded to see
// which slot it jumps through.
std::vector<PltStub> FindPltStubs(const ElfFile& elf);

}  // namespace memd
