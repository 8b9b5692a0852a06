#include "client/debug/plain_dwarf.h"

#include <dwarf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <zstd.h>

#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/byte_reader.h"

namespace memd {
namespace {

constexpr uint32_t kCompressedWithZstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.
// A damaged header can claim any size. Offsets within DWARF sections have 32 bits.
constexpr uint64_t kMaxSectionBytes = uint64_t{4} << 30;
constexpr uint8_t kOwnByteOrder = std::endian::native == std::endian::little ? ELFDATA2LSB : ELFDATA2MSB;

using ElfPtr = std::unique_ptr<Elf, int (*)(Elf*)>;
using Sections = std::vector<std::pair<std::string, absl::string_view>>;

template <typename T>
absl::string_view Raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

ElfPtr OpenElf(int file) {
  elf_version(EV_CURRENT);
  ElfPtr elf(elf_begin(file, ELF_C_READ_MMAP, nullptr), elf_end);
  const Elf64_Ehdr* header = elf64_getehdr(elf.get());
  if (header == nullptr || header->e_ident[EI_DATA] != kOwnByteOrder) elf.reset();
  return elf;
}

absl::string_view ContentOf(const Elf_Data* data) {
  return data == nullptr || data->d_buf == nullptr ? ""
                                                   : absl::string_view(static_cast<char*>(data->d_buf), data->d_size);
}

// Empty if there is none.
absl::string_view SectionOf(Elf* elf, absl::string_view name) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return "";
  GElf_Shdr header;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf, each)) != nullptr && gelf_getshdr(each, &header) != nullptr;) {
    if (absl::NullSafeStringView(elf_strptr(elf, names, header.sh_name)) != name) continue;
    if ((header.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(each, 0, 0) < 0) return "";
    return ContentOf(elf_getdata(each, nullptr));
  }
  return "";
}

// Appends in pieces, so that memory grows with what is really there. Returns the size, or nothing if it is damaged.
std::optional<uint64_t> AppendUnpacked(absl::string_view packed, const Fd& file) {
  const std::unique_ptr<ZSTD_DStream, size_t (*)(ZSTD_DStream*)> stream(ZSTD_createDStream(), ZSTD_freeDStream);
  std::string buffer(ZSTD_DStreamOutSize(), '\0');
  uint64_t size = 0;
  for (ZSTD_inBuffer in{packed.data(), packed.size(), 0}; size <= kMaxSectionBytes;) {
    ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
    if (ZSTD_isError(ZSTD_decompressStream(stream.get(), &out, &in)) != 0 ||
        !WriteAll(file, {buffer.data(), out.pos}).ok())
      break;
    size += out.pos;
    if (in.pos == in.size && out.pos < out.size) return size;
  }
  return std::nullopt;
}

// An ELF file in memory with these sections alone.
Fd MakeElf(Elf* like, Sections sections) {
  std::string names(1, '\0');
  sections.emplace_back(".shstrtab", "");
  std::vector<Elf64_Shdr> headers(1 + sections.size());
  for (size_t i = 0; i < sections.size(); ++i) {
    headers[i + 1].sh_name = names.size();
    names.append(sections[i].first).push_back('\0');
  }
  sections.back().second = names;
  uint64_t offset = sizeof(Elf64_Ehdr) + headers.size() * sizeof(Elf64_Shdr);
  for (size_t i = 0; i < sections.size(); ++i) {
    headers[i + 1].sh_type = i + 1 == sections.size() ? SHT_STRTAB : SHT_PROGBITS;
    headers[i + 1].sh_size = sections[i].second.size();
    headers[i + 1].sh_offset = std::exchange(offset, offset + sections[i].second.size());
  }
  Elf64_Ehdr header = *elf64_getehdr(like);
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof(Elf64_Ehdr);
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = headers.size();
  header.e_shstrndx = headers.size() - 1;

  Fd file(memfd_create("dwarf", MFD_CLOEXEC));
  absl::Status status = WriteAll(file, Raw(header));
  for (const Elf64_Shdr& each : headers) status.Update(WriteAll(file, Raw(each)));
  for (const auto& [name, content] : sections) status.Update(WriteAll(file, content));
  return status.ok() ? std::move(file) : Fd();
}

// The two kinds of skeleton that AppendSkeleton() writes: that of DWARF 5, and GNU's earlier one. An attribute above
// 127 takes two bytes.
constexpr uint8_t kStandardSkeleton = 1, kGnuSkeleton = 2;
constexpr uint8_t Low(int attribute) { return static_cast<uint8_t>(attribute | 0x80); }
constexpr uint8_t High(int attribute) { return static_cast<uint8_t>(attribute >> 7); }
// clang-format off
constexpr auto kSkeletonAbbreviations = std::to_array<uint8_t>({
    kStandardSkeleton, DW_TAG_skeleton_unit, DW_CHILDREN_no,
    DW_AT_dwo_name, DW_FORM_string,
    DW_AT_low_pc, DW_FORM_addr,
    DW_AT_addr_base, DW_FORM_sec_offset,
    0, 0,
    kGnuSkeleton, DW_TAG_compile_unit, DW_CHILDREN_no,
    Low(DW_AT_GNU_dwo_name), High(DW_AT_GNU_dwo_name), DW_FORM_string,
    DW_AT_low_pc, DW_FORM_addr,
    Low(DW_AT_GNU_addr_base), High(DW_AT_GNU_addr_base), DW_FORM_sec_offset,
    Low(DW_AT_GNU_ranges_base), High(DW_AT_GNU_ranges_base), DW_FORM_sec_offset,
    Low(DW_AT_GNU_dwo_id), High(DW_AT_GNU_dwo_id), DW_FORM_data8,
    0, 0,
    0});
// clang-format on

uint32_t OffsetIn(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  // libdw refuses to read some of these offsets where their section is empty.
  return dwarf_attr(&die, name, &attribute) == nullptr ? 0 : Load<uint32_t>(attribute.valp, std::endian::native);
}

void AppendSkeleton(Dwarf_Die original, uint16_t version, uint64_t id, const std::string& path, std::string& units) {
  constexpr uint8_t kAddressBytes = 8, kUnitType = DW_UT_skeleton;
  constexpr uint32_t kAbbreviationsAt = 0;
  Dwarf_Addr low_pc = 0;
  dwarf_lowpc(&original, &low_pc);
  const std::string name = path + '\0';
  const std::string unit =
      version >= 5 ? absl::StrCat(Raw(version), Raw(kUnitType), Raw(kAddressBytes), Raw(kAbbreviationsAt), Raw(id),
                                  Raw(kStandardSkeleton), name, Raw(low_pc), Raw(OffsetIn(original, DW_AT_addr_base)))
                   : absl::StrCat(Raw(version), Raw(kAbbreviationsAt), Raw(kAddressBytes), Raw(kGnuSkeleton), name,
                                  Raw(low_pc), Raw(OffsetIn(original, DW_AT_GNU_addr_base)),
                                  Raw(OffsetIn(original, DW_AT_GNU_ranges_base)), Raw(id));
  absl::StrAppend(&units, Raw(static_cast<uint32_t>(unit.size())), unit);
}

// A package's .debug_cu_index: a hash table from ids to rows, and for each row where its part of each section lies.
struct PackageIndex {
  explicit PackageIndex(Elf* package) {
    ByteReader in(BytesOf(SectionOf(package, ".debug_cu_index")), std::endian::native);
    is_standard = in.U32() != 2;  // GNU's earlier format has the version 2.
    columns = in.U32();
    const uint64_t rows = in.U32();
    const uint32_t slots = in.U32();
    ids = in.Take(slots, sizeof(uint64_t));
    slot_rows = in.Take(slots, sizeof(uint32_t));
    offsets = in.Take((rows + 1) * columns, sizeof(uint32_t));  // The first row tells each column's section.
    sizes = in.Take(rows * columns, sizeof(uint32_t));
    if (!in.ok()) ids = {};
  }

  static uint32_t At(Bytes table, uint64_t index) {
    return index < table.size() / sizeof(uint32_t)
               ? Load<uint32_t>(&table[index * sizeof(uint32_t)], std::endian::native)
               : 0;
  }
  // Null for a section that memd does not read.
  const char* NameOf(uint32_t column) const {
    switch (At(offsets, column)) {
      case 1:
        return ".debug_info.dwo";
      case 3:
        return ".debug_abbrev.dwo";
      case 4:
        return ".debug_line.dwo";
      case 5:
        return is_standard ? ".debug_loclists.dwo" : ".debug_loc.dwo";
      case 6:
        return kStringOffsets;
      case 8:
        return is_standard ? ".debug_rnglists.dwo" : nullptr;
      default:
        return nullptr;
    }
  }

  static constexpr const char* kStringOffsets = ".debug_str_offsets.dwo";
  bool is_standard;
  uint64_t columns;
  Bytes ids, slot_rows, offsets, sizes;
};

// A package has the strings of all units in one section. Returns those that `offsets` lead to, and makes it lead there.
std::string CutStrings(absl::string_view all, size_t header_bytes, std::string& offsets) {
  std::string strings;
  for (size_t at = header_bytes; at + sizeof(uint32_t) <= offsets.size() && strings.size() <= 2 * all.size();
       at += sizeof(uint32_t)) {
    const absl::string_view rest = absl::ClippedSubstr(all, Load<uint32_t>(&BytesOf(offsets)[at], std::endian::native));
    const auto moved = static_cast<uint32_t>(strings.size());
    std::memcpy(&offsets[at], &moved, sizeof(moved));
    absl::StrAppend(&strings, rest.substr(0, rest.find('\0')), absl::string_view("", 1));
  }
  return strings;
}

// Opening a FIFO would block.
Fd OpenPlain(const std::string& path) { return Fd(WithoutZstd(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC))); }

}  // namespace

// The copy has the whole file, so that nothing moves, and after it the sections that were compressed.
int WithoutZstd(int elf_file) {
  ElfPtr elf = OpenElf(elf_file);
  size_t size = 0;
  const char* const whole = elf_rawfile(elf.get(), &size);
  Fd copy;
  for (Elf_Scn* each = nullptr; whole != nullptr && (each = elf_nextscn(elf.get(), each)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(each, &header) == nullptr || (header.sh_flags & SHF_COMPRESSED) == 0) continue;
    const absl::string_view content = ContentOf(elf_rawdata(each, nullptr));
    if (content.size() < sizeof(Elf64_Chdr) || !absl::StartsWith(content, Raw(kCompressedWithZstd))) continue;
    if (!copy.valid()) {
      copy = Fd(memfd_create("dwarf", MFD_CLOEXEC));
      if (!WriteAll(copy, {whole, size}).ok()) return elf_file;
    }
    header.sh_offset = StatusOf(copy).st_size;
    header.sh_size = AppendUnpacked(content.substr(sizeof(Elf64_Chdr)), copy).value_or(0);
    header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    header.sh_addralign = 1;
    const auto at = static_cast<off_t>(elf64_getehdr(elf.get())->e_shoff + elf_ndxscn(each) * sizeof(header));
    if (pwrite(copy.get(), &header, sizeof(header), at) != sizeof(header)) return elf_file;
  }
  if (!copy.valid()) return elf_file;
  elf.reset();
  dup3(copy.get(), elf_file, O_CLOEXEC);
  return elf_file;
}

SplitUnits::SplitUnits(Dwarf* dwarf, const std::vector<std::string>& package_paths)
    : slot_(memfd_create("unit", MFD_CLOEXEC)) {
  for (const std::string& path : package_paths) {
    if (!package_file_.valid()) package_file_ = OpenPlain(path);
  }
  package_ = OpenElf(package_file_.get());
  const PackageIndex index(package_.get());
  for (size_t slot = 0; slot < index.ids.size() / sizeof(uint64_t); ++slot) {
    if (const uint32_t row = PackageIndex::At(index.slot_rows, slot); row != 0)
      package_rows_[Load<uint64_t>(&index.ids[slot * sizeof(uint64_t)], std::endian::native)] = row;
  }

  Elf* const program = dwarf_getelf(dwarf);
  if (elf64_getehdr(program) == nullptr || elf64_getehdr(program)->e_ident[EI_DATA] != kOwnByteOrder) return;
  std::string units;
  Dwarf_Half version = 0;
  uint8_t type = 0;
  uint64_t id = 0;
  Dwarf_Die die;
  for (Dwarf_CU* each = nullptr; dwarf_get_units(dwarf, each, &each, &version, &type, &die, nullptr) == 0;) {
    if (type == DW_UT_skeleton && dwarf_cu_info(each, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr) == 0)
      AppendSkeleton(die, version, id, PathOf(slot_), units);
  }
  skeletons_file_ = MakeElf(program, {{".debug_info", units},
                                      {".debug_abbrev", Raw(kSkeletonAbbreviations)},
                                      {".debug_addr", SectionOf(program, ".debug_addr")},
                                      {".debug_ranges", SectionOf(program, ".debug_ranges")}});
  skeletons_.reset(dwarf_begin(skeletons_file_.get(), DWARF_C_READ));
  for (Dwarf_CU* each = nullptr;
       dwarf_get_units(skeletons_.get(), each, &each, nullptr, nullptr, nullptr, nullptr) == 0;) {
    if (dwarf_cu_info(each, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr) == 0) unresolved_[id] = each;
  }
}

std::optional<Dwarf_Die> SplitUnits::ContentOf(Dwarf_Die skeleton) {
  uint64_t id = 0;
  dwarf_cu_info(skeleton.cu, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr);
  if (const auto copy = unresolved_.extract(id)) {
    Fd file = CutFromPackage(id);
    if (!file.valid()) file = OpenOwnFile(skeleton);
    Dwarf_Die content{};
    if (dup3(file.get(), slot_.get(), O_CLOEXEC) >= 0)
      dwarf_cu_info(copy.mapped(), nullptr, nullptr, nullptr, &content, nullptr, nullptr, nullptr);
    if (content.addr != nullptr) contents_[id] = content;
  }
  const auto found = contents_.find(id);
  return found == contents_.end() ? std::nullopt : std::optional(found->second);
}

Fd SplitUnits::CutFromPackage(uint64_t id) const {
  const auto row = package_rows_.find(id);
  if (row == package_rows_.end()) return {};
  const PackageIndex index(package_.get());
  Sections sections;
  std::string string_offsets;
  for (uint32_t column = 0; column < index.columns; ++column) {
    const char* const name = index.NameOf(column);
    if (name == nullptr) continue;
    const absl::string_view part = absl::ClippedSubstr(
        SectionOf(package_.get(), name), PackageIndex::At(index.offsets, row->second * index.columns + column),
        PackageIndex::At(index.sizes, (row->second - 1) * index.columns + column));
    if (absl::string_view(name) == PackageIndex::kStringOffsets) {
      string_offsets = std::string(part);
    } else {
      sections.emplace_back(name, part);
    }
  }
  constexpr size_t kStandardHeaderBytes = 8;
  const std::string strings = CutStrings(SectionOf(package_.get(), ".debug_str.dwo"),
                                         index.is_standard ? kStandardHeaderBytes : 0, string_offsets);
  sections.emplace_back(PackageIndex::kStringOffsets, string_offsets);
  sections.emplace_back(".debug_str.dwo", strings);
  return MakeElf(package_.get(), std::move(sections));
}

Fd SplitUnits::OpenOwnFile(Dwarf_Die skeleton) {
  const auto text = [&](unsigned name) {
    Dwarf_Attribute attribute;
    return absl::NullSafeStringView(dwarf_formstring(dwarf_attr(&skeleton, name, &attribute)));
  };
  const std::string name = absl::StrCat(text(DW_AT_dwo_name), text(DW_AT_GNU_dwo_name));  // It has one of the two.
  Fd file = OpenPlain(name.starts_with('/') ? name : absl::StrCat(text(DW_AT_comp_dir), "/", name));
  return S_ISREG(StatusOf(file).st_mode) ? std::move(file) : Fd();
}

}  // namespace memd
