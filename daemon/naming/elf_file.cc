#include "daemon/naming/elf_file.h"

#include <algorithm>
#include <array>

#include "base/byte_reader.h"

namespace memd {
namespace {

// A sparse file can claim any size at no cost. The largest real string tables are a few hundred megabytes.
constexpr uint64_t kMaxSectionBytes = uint64_t{1} << 30;
constexpr size_t kMaxSmallBytes = size_t{256} << 10;
constexpr size_t kMaxSections = 8192;
constexpr size_t kMaxSegments = 256;
// A multiple of the size of every kind of entry.
constexpr size_t kPieceBytes = size_t{48} * 2048;

std::endian OrderOf(uint8_t encoding) { return encoding == ELFDATA2MSB ? std::endian::big : std::endian::little; }

// Empty unless all of it is there.
std::string ReadAt(const Fd& fd, uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  const bool is_whole = pread(fd.get(), bytes.data(), size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
  return is_whole ? bytes : "";
}

// libelf sets memory aside for each section as soon as it opens a file.
bool HasFewSections(const Fd& fd) {
  const std::string bytes = ReadAt(fd, 0, sizeof(Elf64_Ehdr));
  if (bytes.empty()) return false;
  const bool is_wide = bytes[EI_CLASS] == ELFCLASS64;
  const std::endian order = OrderOf(bytes[EI_DATA]);
  const uint8_t* header = BytesOf(bytes).data();
  const auto count =
      Load<uint16_t>(header + (is_wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum)), order);
  const uint64_t offset = is_wide ? Load<uint64_t>(header + offsetof(Elf64_Ehdr, e_shoff), order)
                                  : Load<uint32_t>(header + offsetof(Elf32_Ehdr, e_shoff), order);
  return count == 0 ? offset == 0 : count <= kMaxSections;  // A count of 0 says that the real one is elsewhere.
}

uint64_t AlignUp(uint64_t value, uint64_t alignment) {
  return alignment < 2 ? value : (value + alignment - 1) / alignment * alignment;
}

}  // namespace

std::string BuildIdIn(absl::string_view notes, std::endian order, size_t alignment) {
  constexpr size_t kMaxBuildIdBytes = 64;
  for (ByteReader in(BytesOf(notes), order); in.ok() && !in.rest().empty();) {
    const auto align = [&] { in.Take((in.rest().size() - notes.size()) % alignment); };
    const uint32_t name_bytes = in.U32();
    const uint32_t value_bytes = in.U32();
    const uint32_t type = in.U32();
    const absl::string_view name = in.Text(name_bytes);
    align();
    const Bytes value = in.Take(value_bytes);
    if (type == NT_GNU_BUILD_ID && name == "GNU" && value.size() <= kMaxBuildIdBytes)
      return {value.begin(), value.end()};
    align();
  }
  return "";
}

std::optional<ElfFile> ElfFile::Open(const Fd& fd) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  if (!HasFewSections(fd)) return std::nullopt;
  ElfFile file(fd, elf_begin(fd.get(), ELF_C_READ, nullptr));
  if (gelf_getehdr(file.elf_.get(), &file.header_) == nullptr || file.header_.e_shnum > kMaxSections)
    return std::nullopt;
  file.ReadSections();
  return file;
}

void ElfFile::ReadSections() {
  sections_.resize(header_.e_shnum);
  for (size_t i = 0; i < sections_.size(); ++i) gelf_getshdr(elf_getscn(elf_.get(), i), &sections_[i]);
  if (header_.e_shstrndx >= sections_.size()) return;
  constexpr size_t kMaxNameBytes = 32;  // Of those that matter.
  const std::string names = Read(sections_[header_.e_shstrndx], kMaxSmallBytes);
  for (Section& section : sections_) {
    section.name = names.substr(std::min<size_t>(section.sh_name, names.size()), kMaxNameBytes);
    section.name.resize(std::min(section.name.find('\0'), section.name.size()));
  }
}

const ElfFile::Section* ElfFile::Find(absl::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

const ElfFile::Section* ElfFile::Find(uint32_t type) const {
  const auto found = std::ranges::find(sections_, type, &Section::sh_type);
  return found == sections_.end() ? nullptr : &*found;
}

std::vector<GElf_Phdr> ElfFile::ProgramHeaders(uint32_t type) const {
  std::vector<GElf_Phdr> found;
  for (int i = 0; header_.e_phnum <= kMaxSegments && i < header_.e_phnum; ++i) {
    GElf_Phdr segment;
    if (gelf_getphdr(elf_.get(), i, &segment) != nullptr && segment.p_type == type) found.push_back(segment);
  }
  return found;
}

std::string ElfFile::BuildId() const {
  // Modules have no segments, and those of debug files lead nowhere.
  if (const Section* notes = Find(".note.gnu.build-id")) {
    if (std::string id = BuildIdIn(Read(*notes, kMaxSmallBytes), order()); !id.empty()) return id;
  }
  for (const GElf_Phdr& notes : ProgramHeaders(PT_NOTE)) {
    const std::string bytes = ReadAt(*fd_, notes.p_offset, std::min<uint64_t>(notes.p_filesz, kMaxSmallBytes));
    if (std::string id = BuildIdIn(bytes, order(), notes.p_align == 8 ? 8 : 4); !id.empty()) return id;
  }
  const Section* notes = Find(".notes");  // The kernel's.
  return notes == nullptr ? "" : BuildIdIn(Read(*notes, kMaxSmallBytes), order());
}

std::optional<ElfFile::DebugLink> ElfFile::ReadDebugLink() const {
  constexpr size_t kMaxBytes = 512;
  const Section* section = Find(".gnu_debuglink");
  const std::string bytes = section == nullptr ? "" : Read(*section, kMaxBytes);
  if (bytes.size() <= sizeof(uint32_t)) return std::nullopt;
  ByteReader in(BytesOf(bytes), order());
  DebugLink link{std::string(in.Text(bytes.size() - sizeof(uint32_t))), in.U32()};
  return link.name.empty() || link.name.find('/') != std::string::npos ? std::nullopt : std::optional(link);
}

std::vector<Segment> ElfFile::Segments() const {
  std::vector<Segment> segments;
  for (const GElf_Phdr& segment : ProgramHeaders(PT_LOAD)) {
    segments.push_back({segment.p_offset, segment.p_vaddr, segment.p_filesz, segment.p_memsz});
  }
  if (header_.e_type != ET_REL) return segments;
  // The kernel lays a module's lasting code out in the order of its sections.
  uint64_t offset = 0;
  for (const Section& section : sections_) {
    if ((section.sh_flags & SHF_EXECINSTR) == 0 || section.name.starts_with(".init")) continue;
    offset = AlignUp(offset, section.sh_addralign);
    if (section.name == ".text") return {{offset, 0, section.sh_size, section.sh_size}};
    if (section.name == ".plt") break;  // It grows as it is loaded.
    offset += section.sh_size;
  }
  return {};
}

std::string ElfFile::Read(const Section& section, size_t max_bytes) const {
  return section.sh_size > max_bytes ? "" : ReadPart(section, 0, section.sh_size);
}

std::string ElfFile::ReadPart(const Section& section, uint64_t offset, size_t size) const {
  if (offset >= section.sh_size || section.sh_type == SHT_NOBITS) return "";
  return ReadAt(*fd_, section.sh_offset + offset, std::min<uint64_t>(size, section.sh_size - offset));
}

bool ElfFile::ReadPieces(const Section& section, absl::FunctionRef<bool(absl::string_view)> take) const {
  if (section.sh_size > kMaxSectionBytes || section.sh_type == SHT_NOBITS || (section.sh_flags & SHF_COMPRESSED) != 0) {
    return false;
  }
  for (uint64_t done = 0; done < section.sh_size; done += kPieceBytes) {
    const std::string piece = ReadPart(section, done, kPieceBytes);
    if (piece.empty() || !take(piece)) return false;
  }
  return true;
}

template <typename Entry>
bool ElfFile::ReadEntries(const Section& section, Elf_Type type, absl::FunctionRef<bool(const Entry&)> take) const {
  std::vector<Entry> entries;
  return ReadPieces(section, [&](absl::string_view piece) {
    entries.resize(piece.size() / sizeof(Entry));
    const size_t bytes = entries.size() * sizeof(Entry);
    const Elf_Data from{const_cast<char*>(piece.data()), type, EV_CURRENT, bytes, 0, 0};
    Elf_Data to{entries.data(), type, EV_CURRENT, bytes, 0, 0};
    return bytes > 0 && gelf_xlatetom(elf_.get(), &to, &from, header_.e_ident[EI_DATA]) != nullptr &&
           std::ranges::all_of(entries, take);
  });
}

bool ElfFile::ReadSymbols(const Section& section, absl::FunctionRef<bool(const GElf_Sym&)> take) const {
  if (header_.e_ident[EI_CLASS] == ELFCLASS64) return ReadEntries<GElf_Sym>(section, ELF_T_SYM, take);
  return ReadEntries<Elf32_Sym>(section, ELF_T_SYM, [&](const Elf32_Sym& symbol) {
    return take({symbol.st_name, symbol.st_info, symbol.st_other, symbol.st_shndx, symbol.st_value, symbol.st_size});
  });
}

bool ElfFile::ReadRelocations(const Section& section, absl::FunctionRef<bool(const GElf_Rela&)> take) const {
  return header_.e_ident[EI_CLASS] == ELFCLASS64 && ReadEntries<GElf_Rela>(section, ELF_T_RELA, take);
}

}  // namespace memd
