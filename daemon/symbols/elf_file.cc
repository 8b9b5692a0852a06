#include "daemon/symbols/elf_file.h"

#include <gelf.h>

#include <cstring>

namespace memd {
namespace {

// A sparse file can claim any size at no cost. The largest real symbol and string tables are a few hundred megabytes.
constexpr uint64_t kMaxSectionBytes = uint64_t{512} << 20;
constexpr uint64_t kMaxNoteBytes = uint64_t{1} << 20;

std::vector<GElf_Phdr> Segments(Elf* elf, uint32_t type) {
  constexpr size_t kMaxSegments = 1024;
  std::vector<GElf_Phdr> segments;
  size_t count = 0;
  if (elf_getphdrnum(elf, &count) != 0 || count > kMaxSegments) return segments;
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf, static_cast<int>(i), &segment) != nullptr && segment.p_type == type)
      segments.push_back(segment);
  }
  return segments;
}

Elf_Data* DataOf(Elf_Scn* section) {
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr || header.sh_size > kMaxSectionBytes) return nullptr;
  Elf_Data* data = elf_getdata(section, nullptr);
  return data != nullptr && data->d_buf != nullptr ? data : nullptr;
}

void AddSymbols(Elf* elf, Elf_Scn* section, const GElf_Shdr& header, bool has_thumb_bit, SymbolTable::Builder& table) {
  Elf_Data* symbols = DataOf(section);
  const Elf_Data* strings = DataOf(elf_getscn(elf, header.sh_link));
  if (symbols == nullptr || strings == nullptr) return;
  const absl::string_view names(static_cast<const char*>(strings->d_buf), strings->d_size);
  const uint32_t names_at = table.AddNames(names);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
    const int type = GELF_ST_TYPE(symbol.st_info);
    const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
    const bool is_placed = symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS && symbol.st_size != 0;
    if (!is_placed || (!is_function && type != STT_OBJECT) || symbol.st_name >= names.size()) continue;
    const int binding = GELF_ST_BIND(symbol.st_info);
    using enum SymbolTable::Binding;
    table.AddSymbol(symbol.st_value & ~uint64_t{is_function && has_thumb_bit}, symbol.st_size,
                    names_at + symbol.st_name, binding == STB_WEAK ? kWeak : (binding == STB_LOCAL ? kLocal : kGlobal));
  }
}

}  // namespace

ElfFile::ElfFile(Elf* elf) : elf_(elf, elf_end) {}

std::optional<ElfFile> ElfFile::Open(const Fd& fd) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  ElfFile file(elf_begin(fd.get(), ELF_C_READ, nullptr));
  if (elf_kind(file.elf_.get()) != ELF_K_ELF) return std::nullopt;
  return file;
}

std::string ElfFile::BuildId() const {
  for (const GElf_Phdr& segment : Segments(elf_.get(), PT_NOTE)) {
    if (segment.p_filesz > kMaxNoteBytes) continue;
    Elf_Data* notes = elf_getdata_rawchunk(elf_.get(), static_cast<int64_t>(segment.p_offset), segment.p_filesz,
                                           segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name = 0;
    size_t value = 0;
    for (size_t next = 0; (next = gelf_getnote(notes, next, &note, &name, &value)) != 0;) {
      const auto* bytes = static_cast<const char*>(notes->d_buf);
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && std::memcmp(bytes + name, "GNU", 4) == 0) {
        return {bytes + value, note.n_descsz};
      }
    }
  }
  return "";
}

SymbolTable ElfFile::ReadSymbols() const {
  SymbolTable::Builder table;
  for (const GElf_Phdr& segment : Segments(elf_.get(), PT_LOAD)) {
    table.AddSegment({segment.p_offset, segment.p_vaddr, segment.p_filesz, segment.p_memsz});
  }
  GElf_Ehdr file_header;
  const bool has_thumb_bit = gelf_getehdr(elf_.get(), &file_header) != nullptr && file_header.e_machine == EM_ARM;
  for (const uint32_t type : {SHT_SYMTAB, SHT_DYNSYM}) {
    GElf_Shdr header;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      if (gelf_getshdr(section, &header) == nullptr || header.sh_type != type) continue;
      AddSymbols(elf_.get(), section, header, has_thumb_bit, table);
      break;
    }
  }
  return std::move(table).Build();
}

}  // namespace memd
