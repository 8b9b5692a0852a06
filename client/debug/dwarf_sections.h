// The DWARF sections of an ELF file. One that is compressed is unpacked only when it is needed, as that takes longer
// than most questions do.

#pragma once

#include <elfutils/libdw.h>
#include <gelf.h>

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "base/byte_reader.h"
#include "base/fd.h"

namespace memd {

using ElfPtr = std::unique_ptr<Elf, int (*)(Elf*)>;
using DwarfPtr = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

// Null if it is no ELF file. `file` must outlive the result.
ElfPtr MapElf(const Fd& file);
void ForEachSection(Elf* elf, absl::FunctionRef<void(Elf_Scn*, const GElf_Shdr&, absl::string_view name)> visit);

class DwarfSections {
 public:
  struct Named {
    std::string name;
    Bytes content;
  };

  // `elf` may be null, and must outlive this.
  explicit DwarfSections(Elf* elf);
  DwarfSections(const DwarfSections&) = delete;
  ~DwarfSections();

  std::endian order() const;
  size_t address_bytes() const;

  bool Has(absl::string_view name) const;
  bool has_zstd() const;
  // Empty if it is missing or damaged. The bytes last as long as this does.
  Bytes Get(absl::string_view name);
  std::vector<Named> GetAll();

  // libdw's view of all but the line tables, or null. It must not outlive this.
  DwarfPtr OpenDwarf();

 private:
  enum class Packing : uint8_t { kNone, kZlib, kZstd };
  struct Section {
    std::string name;
    Bytes stored;
    Packing packing = Packing::kNone;
    uint64_t bytes = 0;  // Once unpacked.
    uint64_t offset_in_image = 0;
    std::optional<Bytes> content = {};  // In the image.
  };

  void Add(Elf_Scn* section, const GElf_Shdr& header, absl::string_view name);
  void MapImage();
  Bytes CopyToImage(Section& section);

  Elf* const elf_;
  GElf_Ehdr header_{};
  std::vector<Section> sections_;
  // If any section is compressed, this is an ELF file in memory with room for all. Untouched pages cost nothing.
  std::span<uint8_t> image_;
  ElfPtr image_elf_{nullptr, elf_end};
};

// An ELF file with these sections alone, for the machine of `like`. That must have 64 bits and this machine's byte
// order.
Fd WriteElf(const GElf_Ehdr& like, const std::vector<DwarfSections::Named>& sections);
bool IsLikeThisMachine(const GElf_Ehdr& header);

}  // namespace memd
