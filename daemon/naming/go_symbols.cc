#include "daemon/naming/go_symbols.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/byte_reader.h"

namespace memd {
namespace {

using Section = ElfFile::Section;

// The table's first word tells the version that introduced its format.
constexpr uint32_t kGo116 = 0xFFFFFFFA, kGo118 = 0xFFFFFFF0, kGo120 = 0xFFFFFFF1;
constexpr size_t kHeaderBytes = 72, kWindowBytes = size_t{32} << 10;
constexpr uint64_t kMaxFunctions = 1 << 24;

// Offsets count from the section's start.
struct Header {
  const Section* section;
  size_t entry_bytes;  // Of a function's address: whole in Go 1.16, and from 1.18 on a distance from `text`.
  uint64_t functions;
  uint64_t text_field;  // Where `text` is.
  uint64_t text;
  uint64_t names;
  uint64_t names_end;
  uint64_t index;  // An address and the offset of a description for each function, and then the end of the last one.
};

// Reads numbers at offsets that mostly rise, a window at a time.
class Window {
 public:
  Window(const ElfFile& elf, const Section& section) : elf_(elf), section_(section) {}

  std::optional<uint64_t> At(uint64_t offset, size_t bytes) {
    if (offset < begin_ || offset - begin_ + bytes > bytes_.size()) {
      // Offsets that jump about would have it read a window for each.
      const bool is_near = offset >= begin_ && (bytes_.empty() || offset - begin_ < 2 * kWindowBytes);
      if (!is_near) return std::nullopt;
      bytes_ = elf_.ReadPart(section_, begin_ = offset, kWindowBytes);
      if (bytes > bytes_.size()) return std::nullopt;
    }
    const uint8_t* at = &BytesOf(bytes_)[offset - begin_];
    return bytes == sizeof(uint32_t) ? Load<uint32_t>(at, elf_.order()) : Load<uint64_t>(at, elf_.order());
  }

 private:
  const ElfFile& elf_;
  const Section& section_;
  uint64_t begin_ = 0;
  std::string bytes_;
};

bool IsMagic(uint32_t word) { return word == kGo116 || word == kGo118 || word == kGo120; }

std::optional<Header> ReadHeader(const ElfFile& elf, const Section& section, uint64_t at) {
  const std::string bytes = elf.ReadPart(section, at, kHeaderBytes);
  ByteReader in(BytesOf(bytes), elf.order());
  const uint32_t magic = in.U32();
  const uint16_t padding = in.U16();
  in.U8();  // The size of the shortest instruction.
  const size_t word_bytes = in.U8();
  if (!IsMagic(magic) || padding != 0 || (word_bytes != sizeof(uint32_t) && word_bytes != sizeof(uint64_t)))
    return std::nullopt;
  const auto word = [&] { return word_bytes == sizeof(uint32_t) ? in.U32() : in.U64(); };
  Header header{};
  header.section = &section;
  header.entry_bytes = magic == kGo116 ? word_bytes : sizeof(uint32_t);
  header.functions = word();
  word();  // The number of source files.
  header.text_field = magic == kGo116 ? 0 : at + bytes.size() - in.rest().size();
  header.text = magic == kGo116 ? 0 : word();
  header.names = at + word();
  header.names_end = at + word();
  in.Take(2, word_bytes);  // The tables of files and of lines.
  header.index = at + word();
  const bool is_sound = in.ok() && header.functions < kMaxFunctions && at < header.names &&
                        header.names < header.names_end && header.names_end < header.index &&
                        header.index < section.sh_size;
  return is_sound ? std::optional(header) : std::nullopt;
}

// In a position-independent program that the system's linker made, the table is somewhere among the other constants.
std::optional<Header> FindHeader(const ElfFile& elf) {
  for (const char* name : {".gopclntab", ".data.rel.ro.gopclntab"}) {
    if (const Section* section = elf.Find(name)) return ReadHeader(elf, *section, 0);
  }
  const Section* section = elf.Find(".data.rel.ro");
  if (section == nullptr || elf.Find(".go.buildinfo") == nullptr) return std::nullopt;
  constexpr int kMaxCandidates = 64;
  std::optional<Header> header;
  uint64_t offset = 0;
  int candidates = 0;
  elf.ReadPieces(*section, [&](absl::string_view piece) {
    for (size_t at = 0; at + sizeof(uint64_t) <= piece.size(); at += sizeof(uint32_t)) {
      const uint8_t* const bytes = &BytesOf(piece)[at];
      if (!IsMagic(Load<uint32_t>(bytes, elf.order())) || Load<uint16_t>(bytes + 4, elf.order()) != 0 || bytes[7] == 0)
        continue;
      header = ReadHeader(elf, *section, offset + at);
      if (header || ++candidates == kMaxCandidates) return false;
    }
    offset += piece.size();
    return true;
  });
  return header;
}

// The field is 0 where a relocation fills it in, and in versions that no longer use it. Go's own linker puts Go's code
// first, while after the system's linker it is only known if it fills the section.
std::optional<uint64_t> FindText(const ElfFile& elf, const Header& header) {
  if (header.text != 0 || header.text_field == 0) return header.text;
  std::optional<uint64_t> text;
  for (const char* name : {".rela.dyn", ".rela"}) {
    const Section* relocations = elf.Find(name);
    if (relocations == nullptr) continue;
    elf.ReadRelocations(*relocations, [&](const GElf_Rela& relocation) {
      if (relocation.r_offset == header.section->sh_addr + header.text_field) text = relocation.r_addend;
      return !text;
    });
  }
  const Section* code = elf.Find(".text");
  if (text || code == nullptr) return text;
  constexpr uint64_t kMaxPadding = 32;
  const std::optional<uint64_t> size =
      Window(elf, *header.section).At(header.index + header.functions * 2 * header.entry_bytes, header.entry_bytes);
  return size && code->sh_size - *size <= kMaxPadding ? std::optional(code->sh_addr) : std::nullopt;
}

}  // namespace

void AddGoFunctions(const ElfFile& elf, SymbolTable::Builder& table) {
  const std::optional<Header> header = FindHeader(elf);
  const std::optional<uint64_t> text = header ? FindText(elf, *header) : std::nullopt;
  if (!header || !text || !table.Reserve(header->functions)) return;
  const Section& section = *header->section;
  const uint32_t names_at = table.names_end();
  const uint64_t names_bytes = header->names_end - header->names;
  for (uint64_t done = 0; done < names_bytes; done += kWindowBytes) {
    const std::string piece =
        elf.ReadPart(section, header->names + done, std::min<uint64_t>(kWindowBytes, names_bytes - done));
    if (piece.empty() || !table.AddNames(piece)) return;
  }
  if (!table.AddNames({"", 1})) return;

  const size_t size = header->entry_bytes;
  Window index(elf, section);
  Window descriptions(elf, section);
  std::optional<uint64_t> begin = index.At(header->index, size);
  for (uint64_t i = 0; i < header->functions; ++i) {
    const std::optional<uint64_t> description = index.At(header->index + (2 * i + 1) * size, size);
    const std::optional<uint64_t> end = index.At(header->index + (2 * i + 2) * size, size);
    if (!begin || !description || !end || *end < *begin) return;
    // A description starts with the function's address again, and then has the offset of its name.
    const std::optional<uint64_t> name = descriptions.At(header->index + *description + size, sizeof(uint32_t));
    if (!name || *name >= names_bytes ||
        !table.AddSymbol(*text + *begin, *end - *begin, names_at + *name, SymbolTable::Binding::kLocal)) {
      return;
    }
    begin = end;
  }
}

}  // namespace memd
