// Machine code as text, for the architecture of its ELF file, whichever machine this is.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace memd {

struct MachineCode {
  uint16_t elf_machine = 0;
  bool is_big_endian = false;
  uint64_t address = 0;
  std::string bytes;
};

struct Disassembled {
  uint64_t address;
  std::string text;
};

// For x86-64, arm64 and ppc64. What it does not know it gives as bytes.
absl::StatusOr<std::vector<Disassembled>> Disassemble(const MachineCode& code);

}  // namespace memd
