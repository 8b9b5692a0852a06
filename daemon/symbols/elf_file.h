// Reads an ELF file of any architecture. The file is untrusted and may change under us, so it is read, never mapped.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "daemon/kernel/fd.h"
#include "daemon/symbols/symbol_table.h"

struct Elf;

namespace memd {

class ElfFile {
 public:
  // `fd` must outlive the result.
  static std::optional<ElfFile> Open(const Fd& fd);

  // Bytes, not hex. Empty if there is none.
  std::string BuildId() const;

  // Its functions and variables.
  SymbolTable ReadSymbols() const;

 private:
  explicit ElfFile(Elf* elf);

  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
};

}  // namespace memd
