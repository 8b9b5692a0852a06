#include "client/debug/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/bits.h"

namespace memd {
namespace {

// libdwfl asks for the debug file when it wants symbols. A module's user data is the descriptor of that file.
int GiveDebugFile(Dwfl_Module* /*module*/, void** file, const char* /*name*/, Dwarf_Addr /*base*/, const char* /*path*/,
                  const char* /*link*/, GElf_Word /*crc*/, char** /*found*/) {
  return *file == nullptr ? -1 : dup(static_cast<const Fd*>(*file)->get());
}

constexpr Dwfl_Callbacks kCallbacks = {dwfl_build_id_find_elf, GiveDebugFile, dwfl_offline_section_address, nullptr};

// A module of which nothing but its build id is known.
Dwfl_Module* ReportBuildId(Dwfl* session, const std::string& id) {
  Dwfl_Module* const module = dwfl_report_module(session, "", 0, LowBits(48));
  dwfl_module_report_build_id(module, BytesOf(id).data(), id.size(), 0);
  return module;
}

// Looks where libdwfl does, and then asks debuginfod. `elf` is the module's file, or null.
Fd FetchDebugFile(Dwfl_Module* module, Elf* elf) {
  if (module == nullptr) return {};
  void** user_data = nullptr;
  const char* path = nullptr;
  dwfl_module_info(module, &user_data, nullptr, nullptr, nullptr, nullptr, &path, nullptr);
  GElf_Word crc = 0;
  const char* const link = elf == nullptr ? nullptr : dwelf_elf_gnu_debuglink(elf, &crc);
  char* found = nullptr;
  Fd file(dwfl_standard_find_debuginfo(module, user_data, "", 0, path, link, crc, &found));
  std::free(found);
  return file;
}

// The address that a relocation stands for, unless it is another binary's or the loader computes it.
std::optional<uint64_t> TargetOf(const GElf_Rela& relocation, Elf_Data* symbols, uint16_t machine) {
  const uint64_t relative = machine == EM_X86_64 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
  if (GELF_R_TYPE(relocation.r_info) == relative) return relocation.r_addend;
  GElf_Sym symbol;
  if (gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(relocation.r_info)), &symbol) == nullptr) return std::nullopt;
  const bool is_plain = GELF_ST_TYPE(symbol.st_info) == STT_OBJECT || GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
  return is_plain && symbol.st_shndx != SHN_UNDEF ? std::optional(symbol.st_value + relocation.r_addend) : std::nullopt;
}

}  // namespace

void DebugFile::DwarfFile::Open(Fd opened) {
  file = std::move(opened);
  elf = MapElf(file);
  sections.emplace(elf.get());
}

DebugFile::DebugFile(const std::string& identity, const std::string& symfs)
    : symfs_(symfs), found_(FindBinary(identity, symfs)), session_(dwfl_begin(&kCallbacks), dwfl_end) {
  if (found_.files != nullptr) {
    module_ = dwfl_report_elf(session_.get(), "", path().c_str(), dup(found_.files->binary.get()), 0, true);
  } else if (!found_.file.id.build_id.empty()) {
    module_ = ReportBuildId(session_.get(), found_.file.id.build_id);
  }
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr) return;
  void** user_data = nullptr;
  dwfl_module_info(module_, &user_data, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *user_data = &own_.file;
  Dwarf_Addr unused_bias = 0;
  elf_ = dwfl_module_getelf(module_, &unused_bias);
  gelf_getehdr(elf_, &header_);
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_type == PT_LOAD)
      segments_.push_back({header.p_offset, header.p_vaddr, header.p_filesz, header.p_memsz});
  }
  if (segments_.empty()) return;
  own_.sections.emplace(elf_);
  if (!has_dwarf()) own_.Open(FindDebugFile());
}

Fd DebugFile::FindDebugFile() const {
  const bool is_found = found_.files != nullptr && found_.files->debug.valid();
  return is_found ? Fd(dup(found_.files->debug.get())) : FetchDebugFile(module_, elf_);
}

Dwarf* DebugFile::dwarf() {
  if (own_.dwarf) return own_.dwarf->get();
  Dwarf* const own = own_.dwarf.emplace(sections().OpenDwarf()).get();
  common_.Open(FindCommonFile(own));
  if (Dwarf* const common = common_.dwarf.emplace(common_.sections.value().OpenDwarf()).get())
    dwarf_setalt(own, common);
  return own;
}

Fd DebugFile::FindCommonFile(Dwarf* dwarf) const {
  const char* name = nullptr;
  const void* id = nullptr;
  const ssize_t id_bytes = dwarf == nullptr ? 0 : dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &id);
  if (id_bytes <= 0) return {};
  // A relative name counts from the file that has it.
  std::error_code error;
  const std::filesystem::path own = std::filesystem::canonical(own_.file.valid() ? PathOf(own_.file) : path(), error);
  const MappedFile wanted{.path = own.parent_path() / name,
                          .id = {.build_id = std::string(static_cast<const char*>(id), id_bytes)}};
  if (const auto files = FindBinary(wanted.Identity(), symfs_).files) return Fd(dup(files->binary.get()));
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&kCallbacks), dwfl_end);
  return FetchDebugFile(ReportBuildId(session.get(), wanted.id.build_id), nullptr);
}

Dwarf_Die DebugFile::ContentOf(Dwarf_Die unit) {
  uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  if (type != DW_UT_skeleton) return unit;
  if (split.addr != nullptr) return split;
  if (!split_units_) split_units_.emplace(dwarf(), std::vector{symfs_ + path(), path()});
  return split_units_->ContentOf(unit).value_or(unit);
}

uint64_t DebugFile::AddressAt(uint64_t file_offset) const {
  Interval unused;
  return AddressOf(segments_, file_offset, unused).value_or(0);
}

Bytes DebugFile::Read(uint64_t address, uint64_t bytes) const {
  size_t file_bytes = 0;
  const char* const file = elf_rawfile(elf_, &file_bytes);
  for (const Segment& segment : segments_) {
    const uint64_t within = address - segment.address, offset = segment.file_offset + within;
    if (file == nullptr || within >= segment.file_bytes || offset >= file_bytes) continue;
    return BytesOf({file + offset, std::min({bytes, segment.file_bytes - within, file_bytes - offset})});
  }
  return {};
}

std::optional<uint64_t> DebugFile::LinkedAddressAt(uint64_t address) {
  if (!offset_table_) offset_table_ = ReadOffsetTable();
  if (!offset_table_->addresses.Contains(address)) return std::nullopt;
  const auto relocated = offset_table_->relocated.find(address);
  if (relocated != offset_table_->relocated.end()) return relocated->second;
  const uint64_t content = ByteReader(Read(address, sizeof(uint64_t)), std::endian::little).U64();
  return content != 0 ? std::optional(content) : std::nullopt;
}

DebugFile::OffsetTable DebugFile::ReadOffsetTable() const {
  OffsetTable table;
  ForEachSection(elf_, [&](Elf_Scn* /*section*/, const GElf_Shdr& header, absl::string_view name) {
    if (name == ".got") table.addresses = {header.sh_addr, header.sh_addr + header.sh_size};
  });
  ForEachSection(elf_, [&](Elf_Scn* section, const GElf_Shdr& header, absl::string_view /*name*/) {
    if (header.sh_type != SHT_RELA || (header.sh_flags & SHF_ALLOC) == 0) return;
    Elf_Data* const relocations = elf_getdata(section, nullptr);
    Elf_Data* const symbols = elf_getdata(elf_getscn(elf_, header.sh_link), nullptr);
    GElf_Rela each;
    for (int i = 0; gelf_getrela(relocations, i, &each) != nullptr; ++i) {
      if (table.addresses.Contains(each.r_offset))
        table.relocated[each.r_offset] = TargetOf(each, symbols, header_.e_machine);
    }
  });
  return table;
}

std::optional<DebugFile::FrameRule> DebugFile::FrameRuleAt(uint64_t address) {
  Dwarf_Addr unused_bias = 0;
  for (Dwarf_CFI* const table : {dwfl_module_eh_cfi(module_, &unused_bias), dwarf_getcfi(dwarf())}) {
    Dwarf_Frame* frame = nullptr;
    if (dwarf_cfi_addrframe(table, address, &frame) != 0) continue;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
    Dwarf_Op* rule = nullptr;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &rule, &count) != 0 || count != 1 || rule->atom != DW_OP_bregx) return std::nullopt;
    return FrameRule{rule->number, static_cast<int64_t>(rule->number2)};
  }
  return std::nullopt;
}

std::span<const DebugFile::Symbol> DebugFile::FunctionsStartingAt(uint64_t address) {
  return std::ranges::equal_range(symbols().functions, address, {}, &Symbol::address);
}

const DebugFile::Symbol* DebugFile::Around(const std::vector<Symbol>& symbols, uint64_t address) {
  const auto after = std::ranges::upper_bound(symbols, address, {}, &Symbol::address);
  return after != symbols.begin() && address - after[-1].address < after[-1].bytes ? &after[-1] : nullptr;
}

// libdwfl's own lookup by address goes through all symbols each time.
const DebugFile::Symbols& DebugFile::symbols() {
  if (symbols_) return *symbols_;
  Symbols& all = symbols_.emplace();
  const int count = dwfl_module_getsymtab(module_);
  for (int i = 0; i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr unused_address = 0;
    const char* name = dwfl_module_getsym_info(module_, i, &symbol, &unused_address, nullptr, nullptr, nullptr);
    if (name == nullptr || symbol.st_size == 0 || symbol.st_shndx == SHN_UNDEF) continue;
    const int type = GELF_ST_TYPE(symbol.st_info);
    all.has_all |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
    if (type != STT_TLS)
      (type == STT_OBJECT ? all.variables : all.functions).push_back({symbol.st_value, symbol.st_size, name});
  }
  for (std::vector<Symbol>* list : {&all.functions, &all.variables})
    std::ranges::sort(*list, {}, [](const Symbol& each) { return std::pair(each.address, each.bytes); });
  return all;
}

}  // namespace memd
