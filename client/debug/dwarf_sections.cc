#include "client/debug/dwarf_sections.h"

#include <libdeflate.h>
#include <sys/mman.h>
#include <zstd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace memd {
namespace {

constexpr uint32_t kCompressedWithZstd = 2;  // ELFCOMPRESS_ZSTD, which older headers lack.
// A damaged header can claim any size. Offsets within DWARF sections have 32 bits.
constexpr uint64_t kMaxSectionBytes = uint64_t{4} << 30;
// DWARF defines about 30 sections.
constexpr size_t kMaxSections = 64;

// Whether memd has libdw read the section.
bool IsForLibdw(absl::string_view name) {
  constexpr absl::string_view kOthers[] = {".debug_aranges", ".debug_gnu_pub", ".debug_mac", ".debug_names",
                                           ".debug_pub"};
  return name != ".debug_line" &&
         std::ranges::none_of(kOthers, [&](absl::string_view start) { return absl::StartsWith(name, start); });
}

// These two return whether `packed` gave exactly the size of `into`.
bool UnpackZlib(Bytes packed, std::span<uint8_t> into) {
  // zlib itself takes twice as long.
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> state(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return state != nullptr && libdeflate_zlib_decompress(state.get(), packed.data(), packed.size(), into.data(),
                                                        into.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

bool UnpackZstd(Bytes packed, std::span<uint8_t> into) {
  return ZSTD_decompress(into.data(), into.size(), packed.data(), packed.size()) == into.size();
}

// The start of an ELF file, which sections of these names and sizes are to follow without gaps.
std::string ElfHeaders(GElf_Ehdr header, const std::vector<std::pair<std::string, uint64_t>>& sections) {
  constexpr size_t kNamesIndex = 1, kFirstIndex = 2;
  std::vector<Elf64_Shdr> table(kFirstIndex);
  std::string names(1, '\0');
  for (const auto& [name, bytes] : sections) {
    Elf64_Shdr& section = table.emplace_back();
    section.sh_name = names.size();
    section.sh_type = SHT_PROGBITS;
    section.sh_size = bytes;
    names.append(name).push_back('\0');
  }
  table[kNamesIndex].sh_type = SHT_STRTAB;
  table[kNamesIndex].sh_size = names.size();
  const size_t table_bytes = table.size() * sizeof(Elf64_Shdr);
  uint64_t offset = sizeof(header) + table_bytes;
  for (Elf64_Shdr& section : std::span(table).subspan(kNamesIndex))
    section.sh_offset = std::exchange(offset, offset + section.sh_size);

  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = sizeof(header);
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = table.size();
  header.e_shstrndx = kNamesIndex;
  return absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&header), sizeof(header)),
                      absl::string_view(reinterpret_cast<const char*>(table.data()), table_bytes), names);
}

}  // namespace

ElfPtr MapElf(const Fd& file) {
  elf_version(EV_CURRENT);
  ElfPtr elf(elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  if (elf_kind(elf.get()) != ELF_K_ELF) elf.reset();
  return elf;
}

void ForEachSection(Elf* elf, absl::FunctionRef<void(Elf_Scn*, const GElf_Shdr&, absl::string_view name)> visit) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return;
  GElf_Shdr header;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf, each)) != nullptr && gelf_getshdr(each, &header) != nullptr;)
    visit(each, header, absl::NullSafeStringView(elf_strptr(elf, names, header.sh_name)));
}

bool IsLikeThisMachine(const GElf_Ehdr& header) {
  return header.e_ident[EI_CLASS] == ELFCLASS64 &&
         header.e_ident[EI_DATA] == (std::endian::native == std::endian::little ? ELFDATA2LSB : ELFDATA2MSB);
}

Fd WriteElf(const GElf_Ehdr& like, const std::vector<DwarfSections::Named>& sections) {
  std::vector<std::pair<std::string, uint64_t>> sizes;
  sizes.reserve(sections.size());
  for (const auto& [name, content] : sections) sizes.emplace_back(name, content.size());
  Fd file(memfd_create("dwarf", MFD_CLOEXEC));
  absl::Status status = WriteAll(file, ElfHeaders(like, sizes));
  for (const auto& [name, content] : sections)
    status.Update(WriteAll(file, {reinterpret_cast<const char*>(content.data()), content.size()}));
  return status.ok() ? std::move(file) : Fd();
}

DwarfSections::DwarfSections(Elf* elf) : elf_(elf) {
  gelf_getehdr(elf, &header_);
  ForEachSection(elf, [&](Elf_Scn* each, const GElf_Shdr& header, absl::string_view name) { Add(each, header, name); });
  if (std::ranges::any_of(sections_, [](const Section& each) { return each.packing != Packing::kNone; })) MapImage();
}

DwarfSections::~DwarfSections() {
  image_elf_.reset();
  if (!image_.empty()) munmap(image_.data(), image_.size());
}

void DwarfSections::Add(Elf_Scn* section, const GElf_Shdr& header, absl::string_view name) {
  const bool is_gnu_packed = absl::StartsWith(name, ".zdebug_");
  if (!is_gnu_packed && !absl::StartsWith(name, ".debug_") && name != ".gnu_debugaltlink") return;
  const Elf_Data* const data = header.sh_type == SHT_NOBITS ? nullptr : elf_rawdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return;
  ByteReader in({static_cast<const uint8_t*>(data->d_buf), data->d_size}, std::endian::big);
  Section added{.name = std::string(name), .stored = {}, .bytes = data->d_size};
  if (GElf_Chdr packed; (header.sh_flags & SHF_COMPRESSED) != 0) {
    if (gelf_getchdr(section, &packed) == nullptr) return;
    in.Take(gelf_fsize(elf_, ELF_T_CHDR, 1, EV_CURRENT));
    added.packing = packed.ch_type == kCompressedWithZstd ? Packing::kZstd : Packing::kZlib;
    added.bytes = packed.ch_size;
  } else if (is_gnu_packed) {  // The older form starts with "ZLIB" and the size.
    in.U32();
    added.name.erase(1, 1);
    added.packing = Packing::kZlib;
    added.bytes = in.U64();
  }
  added.stored = in.rest();
  if (added.bytes <= kMaxSectionBytes && sections_.size() < kMaxSections) sections_.push_back(std::move(added));
}

void DwarfSections::MapImage() {
  std::vector<std::pair<std::string, uint64_t>> sizes;
  for (const Section& section : sections_) sizes.emplace_back(section.name, section.bytes);
  const std::string headers = ElfHeaders(header_, sizes);
  uint64_t size = headers.size();
  for (Section& section : sections_) section.offset_in_image = std::exchange(size, size + section.bytes);
  void* const memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return sections_.clear();
  image_ = {static_cast<uint8_t*>(memory), size};
  std::ranges::copy(headers, image_.begin());
  madvise(memory, size, MADV_HUGEPAGE);  // Faulting in small pages takes half as long as the unpacking.
}

Bytes DwarfSections::CopyToImage(Section& section) {
  if (section.content) return *section.content;
  const std::span<uint8_t> room = image_.subspan(section.offset_in_image, section.bytes);
  bool is_whole = true;
  if (section.packing == Packing::kNone) {
    std::ranges::copy(section.stored, room.begin());
  } else {
    is_whole = (section.packing == Packing::kZstd ? UnpackZstd : UnpackZlib)(section.stored, room);
  }
  return section.content.emplace(is_whole ? room : Bytes());
}

std::endian DwarfSections::order() const {
  return header_.e_ident[EI_DATA] == ELFDATA2MSB ? std::endian::big : std::endian::little;
}

size_t DwarfSections::address_bytes() const {
  return header_.e_ident[EI_CLASS] == ELFCLASS32 ? sizeof(uint32_t) : sizeof(uint64_t);
}

bool DwarfSections::Has(absl::string_view name) const {
  return std::ranges::count(sections_, name, &Section::name) > 0;
}

bool DwarfSections::has_zstd() const { return std::ranges::count(sections_, Packing::kZstd, &Section::packing) > 0; }

Bytes DwarfSections::Get(absl::string_view name) {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  if (found == sections_.end()) return {};
  return found->packing == Packing::kNone ? found->stored : CopyToImage(*found);
}

std::vector<DwarfSections::Named> DwarfSections::GetAll() {
  std::vector<Named> all;
  for (const Section& section : sections_) all.push_back({section.name, Get(section.name)});
  return all;
}

DwarfPtr DwarfSections::OpenDwarf() {
  // For a file of another kind, libdw unpacks what it can by itself, and so changes where the stored bytes lie.
  if (image_.empty() || !IsLikeThisMachine(header_)) {
    GetAll();
    return {dwarf_begin_elf(elf_, DWARF_C_READ, nullptr), dwarf_end};
  }
  for (Section& section : sections_) {
    if (IsForLibdw(section.name) && CopyToImage(section).size() != section.bytes) return {nullptr, dwarf_end};
  }
  if (image_elf_ == nullptr) image_elf_.reset(elf_memory(reinterpret_cast<char*>(image_.data()), image_.size()));
  return {dwarf_begin_elf(image_elf_.get(), DWARF_C_READ, nullptr), dwarf_end};
}

}  // namespace memd
