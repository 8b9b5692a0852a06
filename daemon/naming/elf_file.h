// Reads an ELF file of any architecture. The file is untrusted and may change under us, so it is read, never mapped,
// and what can be large is read in pieces.

#pragma once

#include <gelf.h>

#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/fd.h"
#include "daemon/naming/symbol_table.h"

namespace memd {

class ElfFile {
 public:
  struct Section : GElf_Shdr {
    std::string name;
  };
  struct DebugLink {
    std::string name;
    uint32_t crc;
  };

  // `fd` must outlive the result.
  static std::optional<ElfFile> Open(const Fd& fd);

  const GElf_Ehdr& header() const { return header_; }
  std::endian order() const { return header_.e_ident[EI_DATA] == ELFDATA2MSB ? std::endian::big : std::endian::little; }
  const std::vector<Section>& sections() const { return sections_; }
  // Both give null if there is none.
  const Section* Find(absl::string_view name) const;
  const Section* Find(uint32_t type) const;

  // Bytes, not hex. Empty if there is none.
  std::string BuildId() const;
  std::optional<DebugLink> ReadDebugLink() const;
  // For a kernel module, offsets count from where its code was loaded, and lead to addresses within .text.
  std::vector<Segment> Segments() const;

  // Empty if it is larger than `max_bytes`.
  std::string Read(const Section& section, size_t max_bytes) const;
  // Up to `size` bytes from `offset` within it.
  std::string ReadPart(const Section& section, uint64_t offset, size_t size) const;
  // These stop when `take` returns false, and return whether they reached the end.
  bool ReadPieces(const Section& section, absl::FunctionRef<bool(absl::string_view)> take) const;
  bool ReadSymbols(const Section& section, absl::FunctionRef<bool(const GElf_Sym&)> take) const;
  // Of a 64-bit file.
  bool ReadRelocations(const Section& section, absl::FunctionRef<bool(const GElf_Rela&)> take) const;

 private:
  ElfFile(const Fd& fd, Elf* elf) : fd_(&fd), elf_(elf, elf_end) {}

  void ReadSections();
  std::vector<GElf_Phdr> ProgramHeaders(uint32_t type) const;
  template <typename Entry>
  bool ReadEntries(const Section& section, Elf_Type type, absl::FunctionRef<bool(const Entry&)> take) const;

  const Fd* fd_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  GElf_Ehdr header_{};
  std::vector<Section> sections_;
};

// The build id among ELF notes, or nothing.
std::string BuildIdIn(absl::string_view notes, std::endian order, size_t alignment = 4);

}  // namespace memd
