#include "client/debug/debug_info.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/demangle.h"
#include "client/debug/types.h"

namespace memd {
namespace {

// What the linker has discarded is left at address 0.
void Place(Interval range, Dwarf_Die die, auto& dies) {
  if (range.begin != 0 && range.begin < range.end) dies.insert({range.end, {range.begin, die}});
}

// 0 unless it is a fixed one.
uint64_t AddressOfVariable(Dwarf_Die variable) {
  Dwarf_Attribute location;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&variable, DW_AT_location, &location), &operations, &count) != 0 || count != 1)
    return 0;
  if (operations->atom == DW_OP_addr) return operations->number;
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  const bool is_indexed = operations->atom == DW_OP_addrx || operations->atom == DW_OP_GNU_addr_index;
  if (is_indexed && dwarf_getlocation_attr(&location, operations, &indexed) == 0) dwarf_formaddr(&indexed, &address);
  return address;
}

}  // namespace

DebugInfo::DebugInfo(const std::string& identity, const std::string& symfs)
    : found_(FindBinary(identity, symfs)),
      callbacks_{dwfl_build_id_find_elf, FindDebugFile, dwfl_offline_section_address, nullptr},
      session_(dwfl_begin(&callbacks_), dwfl_end) {
  Dwfl_Module* module = nullptr;
  if (found_.files != nullptr) {
    module = dwfl_report_elf(session_.get(), "", path().c_str(), dup(found_.files->binary.get()), 0, true);
  } else if (const std::string& id = found_.file.id.build_id; !id.empty()) {
    module = dwfl_report_module(session_.get(), "", 0, LowBits(48));
    dwfl_module_report_build_id(module, BytesOf(id).data(), id.size(), 0);
  }
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module == nullptr) return;
  void** self = nullptr;
  dwfl_module_info(module, &self, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
  *self = this;
  module_ = module;
  elf_ = dwfl_module_getelf(module, &bias_);
  GElf_Phdr header;
  for (int i = 0; gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
    if (header.p_type == PT_LOAD)
      segments_.push_back({header.p_offset, header.p_vaddr, header.p_filesz, header.p_memsz});
  }
  Dwarf_Addr unused = 0;
  if (!segments_.empty()) dwarf_ = dwfl_module_getdwarf(module, &unused);
}

// It is called again for a file of what several binaries have in common.
int DebugInfo::FindDebugFile(Dwfl_Module* module, void** self, const char* name, Dwarf_Addr base, const char* file,
                             const char* link, GElf_Word crc, char** found) {
  DebugInfo& info = *static_cast<DebugInfo*>(*self);
  const BinaryFiles* files = info.found_.files.get();
  if (files != nullptr && files->debug.valid() && !std::exchange(info.gave_debug_file_, true))
    return dup(files->debug.get());
  return dwfl_standard_find_debuginfo(module, self, name, base, file, link, crc, found);
}

const DebugInfo::Placed* DebugInfo::Find(const DiesByEnd& dies, uint64_t address) {
  const auto found = dies.upper_bound(address);
  return found != dies.end() && found->second.begin <= address ? &found->second : nullptr;
}

uint64_t DebugInfo::AddressAt(uint64_t offset) const {
  Interval unused;
  return AddressOf(segments_, offset, unused).value_or(0);
}

// With split DWARF, a unit's content is in another file.
void DebugInfo::ForEachUnit(absl::FunctionRef<void(Dwarf_Die&, Dwarf_Die&)> visit) const {
  Dwarf_Die unit;
  Dwarf_Die split;
  uint8_t type = 0;
  for (Dwarf_CU* each = nullptr; dwarf_get_units(dwarf_, each, &each, nullptr, &type, &unit, &split) == 0;) {
    visit(unit, type == DW_UT_skeleton && split.addr != nullptr ? split : unit);
  }
}

// Clang writes no .debug_aranges.
const DebugInfo::Placed* DebugInfo::UnitAt(uint64_t address) {
  if (!units_) {
    DiesByEnd& units = units_.emplace();
    ForEachUnit([&](Dwarf_Die& unit, Dwarf_Die& content) {
      ForEachRange(unit, [&](Interval range) { Place(range, unit, units); });
      unread_units_[unit.addr] = content;
    });
  }
  return Find(*units_, address);
}

const DebugInfo::Placed* DebugInfo::VariableAt(uint64_t address) {
  if (!variables_) {
    DiesByEnd& variables = variables_.emplace();
    ForEachUnit([&](Dwarf_Die& /*unit*/, Dwarf_Die& content) {
      ForEachDescendant(content, [&](Dwarf_Die& die) {
        const uint64_t begin = dwarf_tag(&die) == DW_TAG_variable ? AddressOfVariable(die) : 0;
        if (const std::optional<Dwarf_Die> type = begin == 0 ? std::nullopt : TypeOf(die)) {
          Place({begin, begin + SizeOf(*type)}, die, variables);
        }
      });
    });
  }
  return Find(*variables_, address);
}

std::string DebugInfo::SourceLine(uint64_t offset) {
  const uint64_t address = AddressAt(offset);
  const Placed* unit = UnitAt(address);
  if (unit == nullptr) return "";
  Dwarf_Die die = unit->die;
  Dwarf_Line* const line = dwarf_getsrc_die(&die, address);
  const char* const file = dwarf_linesrc(line, nullptr, nullptr);
  int number = 0;
  if (file == nullptr || dwarf_lineno(line, &number) != 0) return "";
  const absl::string_view path = file;
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", number);
}

std::string DebugInfo::Inlined(uint64_t offset) {
  const uint64_t address = AddressAt(offset);
  const Placed* unit = UnitAt(address);
  if (const auto unread = unread_units_.extract(unit == nullptr ? nullptr : unit->die.addr)) {
    ForEachDescendant(unread.mapped(), [&](Dwarf_Die& die) {
      if (dwarf_tag(&die) == DW_TAG_subprogram)
        ForEachRange(die, [&](Interval range) { Place(range, die, functions_); });
    });
  }
  const Placed* function = Find(functions_, address);
  if (function == nullptr) return "";
  std::vector<std::string> names;
  std::optional<Dwarf_Die> scope = function->die;
  for (int depth = 0; scope && depth < kMaxDieDepth; ++depth) {
    Dwarf_Die outer = *scope;
    scope.reset();
    if (dwarf_tag(&outer) == DW_TAG_inlined_subroutine) {
      const std::string mangled = NameOf(outer, DW_AT_linkage_name);
      names.push_back(mangled.empty() ? NameOf(outer) : Demangle(mangled, /*with_parameters=*/false));
    }
    ForEachChild(outer, [&](Dwarf_Die& child) {
      if (!scope && dwarf_haspc(&child, address) == 1) scope = child;
    });
  }
  return names.empty() ? "none" : absl::StrJoin(names.rbegin(), names.rend(), " < ");
}

std::string DebugInfo::Type(uint64_t offset) {
  const Placed* variable = VariableAt(AddressAt(offset));
  const std::optional<Dwarf_Die> type = variable == nullptr ? std::nullopt : TypeOf(variable->die);
  return type ? TypeName(*type) : "";
}

std::string DebugInfo::Field(uint64_t offset) {
  const uint64_t address = AddressAt(offset);
  const Placed* variable = VariableAt(address);
  const std::optional<Dwarf_Die> type = variable == nullptr ? std::nullopt : TypeOf(variable->die);
  return type ? NameOf(variable->die) + PathWithin(*type, address - variable->begin) : "";
}

std::optional<MachineCode> DebugInfo::FunctionAround(uint64_t offset, uint64_t& first_offset) const {
  constexpr uint64_t kMaxBytes = 4 << 20;  // No compiler makes a larger function, so such a symbol is damaged.
  GElf_Ehdr header;
  GElf_Sym symbol;
  GElf_Off within = 0;
  const uint64_t address = AddressAt(offset);
  if (address == 0 || gelf_getehdr(elf_, &header) == nullptr ||
      dwfl_module_addrinfo(module_, address + bias_, &within, &symbol, nullptr, nullptr, nullptr) == nullptr ||
      within >= symbol.st_size || symbol.st_size > kMaxBytes) {
    return std::nullopt;
  }
  first_offset = offset - within;
  const Elf_Data* data = elf_getdata_rawchunk(elf_, static_cast<int64_t>(first_offset), symbol.st_size, ELF_T_BYTE);
  if (data == nullptr) return std::nullopt;
  return MachineCode{header.e_machine,
                     header.e_ident[EI_DATA] == ELFDATA2MSB,
                     address - within,
                     {static_cast<const char*>(data->d_buf), data->d_size}};
}

std::string DebugInfo::FunctionStartingAt(uint64_t address) const {
  GElf_Sym symbol;
  GElf_Off within = 0;
  const char* name = dwfl_module_addrinfo(module_, address + bias_, &within, &symbol, nullptr, nullptr, nullptr);
  return name != nullptr && within == 0 && GELF_ST_TYPE(symbol.st_info) == STT_FUNC ? name : "";
}

}  // namespace memd
