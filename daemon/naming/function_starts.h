// Where a binary's functions begin, with or without symbols, from the search table of its unwind information.

#pragma once

#include <cstdint>
#include <optional>

#include "daemon/naming/elf_file.h"

namespace memd {

class FunctionStarts {
 public:
  // Nothing if `elf`, which must outlive the result, has no table of the usual form.
  static std::optional<FunctionStarts> Of(const ElfFile& elf);

  // The first start above `address`, or the highest address if there is none. It reads the file a few times.
  uint64_t After(uint64_t address) const;

 private:
  FunctionStarts(const ElfFile& elf, const ElfFile::Section& section, uint32_t count)
      : elf_(&elf), section_(&section), count_(count) {}

  uint64_t At(uint32_t index) const;

  const ElfFile* elf_;
  const ElfFile::Section* section_;
  uint32_t count_;
};

}  // namespace memd
