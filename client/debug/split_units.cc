#include "client/debug/split_units.h"

#include <dwarf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/byte_reader.h"
#include "client/debug/dies.h"

namespace memd {
namespace {

template <typename T>
absl::string_view Raw(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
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
  explicit PackageIndex(DwarfSections& package) {
    ByteReader in(package.Get(".debug_cu_index"), std::endian::native);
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
std::string CutStrings(Bytes section, size_t header_bytes, std::string& offsets) {
  const absl::string_view all(reinterpret_cast<const char*>(section.data()), section.size());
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

// The first of `paths` that is a regular file.
Fd OpenFirst(const std::vector<std::string>& paths, absl::string_view suffix = "") {
  for (const std::string& path : paths) {
    Fd file = Open(absl::StrCat(path, suffix), O_RDONLY | O_NONBLOCK).value_or(Fd());  // Opening a FIFO would block.
    if (S_ISREG(StatusOf(file).st_mode)) return file;
  }
  return {};
}

}  // namespace

SplitUnits::SplitUnits(Dwarf* dwarf, std::vector<std::string> program_paths)
    : program_paths_(std::move(program_paths)),
      package_file_(OpenFirst(program_paths_, ".dwp")),
      package_elf_(MapElf(package_file_)),
      package_(package_elf_.get()),
      slot_(memfd_create("unit", MFD_CLOEXEC)) {
  const PackageIndex index(package_);
  for (size_t slot = 0; slot < index.ids.size() / sizeof(uint64_t); ++slot) {
    if (const uint32_t row = PackageIndex::At(index.slot_rows, slot); row != 0)
      package_rows_[Load<uint64_t>(&index.ids[slot * sizeof(uint64_t)], std::endian::native)] = row;
  }

  if (gelf_getehdr(dwarf_getelf(dwarf), &header_) == nullptr || !IsLikeThisMachine(header_)) return;
  std::string units;
  Dwarf_Half version = 0;
  uint8_t type = 0;
  uint64_t id = 0;
  Dwarf_Die die;
  for (Dwarf_CU* each = nullptr; dwarf_get_units(dwarf, each, &each, &version, &type, &die, nullptr) == 0;) {
    if (type == DW_UT_skeleton && dwarf_cu_info(each, nullptr, nullptr, nullptr, nullptr, &id, nullptr, nullptr) == 0)
      AppendSkeleton(die, version, id, PathOf(slot_), units);
  }
  DwarfSections program(dwarf_getelf(dwarf));
  skeletons_file_ = WriteElf(header_, {{".debug_info", BytesOf(units)},
                                       {".debug_abbrev", kSkeletonAbbreviations},
                                       {".debug_addr", program.Get(".debug_addr")},
                                       {".debug_ranges", program.Get(".debug_ranges")}});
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

Fd SplitUnits::CutFromPackage(uint64_t id) {
  const auto row = package_rows_.find(id);
  if (row == package_rows_.end()) return {};
  const PackageIndex index(package_);
  std::vector<DwarfSections::Named> sections;
  std::string string_offsets;
  for (uint32_t column = 0; column < index.columns; ++column) {
    const char* const name = index.NameOf(column);
    if (name == nullptr) continue;
    ByteReader in(package_.Get(name), std::endian::native);
    in.Take(PackageIndex::At(index.offsets, row->second * index.columns + column));
    const Bytes part = in.Take(PackageIndex::At(index.sizes, (row->second - 1) * index.columns + column));
    if (absl::string_view(name) == PackageIndex::kStringOffsets) {
      string_offsets.assign(part.begin(), part.end());
    } else {
      sections.push_back({name, part});
    }
  }
  constexpr size_t kStandardHeaderBytes = 8;
  const std::string strings =
      CutStrings(package_.Get(".debug_str.dwo"), index.is_standard ? kStandardHeaderBytes : 0, string_offsets);
  sections.push_back({PackageIndex::kStringOffsets, BytesOf(string_offsets)});
  sections.push_back({".debug_str.dwo", BytesOf(strings)});
  return WriteElf(header_, sections);
}

Fd SplitUnits::OpenOwnFile(Dwarf_Die skeleton) const {
  // It has one of the two.
  const std::string name = absl::StrCat(NameOf(skeleton, DW_AT_dwo_name), NameOf(skeleton, DW_AT_GNU_dwo_name));
  std::vector<std::string> paths = {name.starts_with('/') ? name
                                                          : absl::StrCat(NameOf(skeleton, DW_AT_comp_dir), "/", name)};
  for (const std::string& program : program_paths_) paths.push_back(program.substr(0, program.rfind('/') + 1) + name);
  Fd file = OpenFirst(paths);
  const ElfPtr elf = MapElf(file);
  DwarfSections sections(elf.get());
  return sections.has_zstd() ? WriteElf(header_, sections.GetAll()) : std::move(file);
}

}  // namespace memd
