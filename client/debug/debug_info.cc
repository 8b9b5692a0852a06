#include "client/debug/debug_info.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/demangle.h"

namespace memd {

DebugInfo::DebugInfo(const std::string& identity, const std::string& symfs)
    : file_(identity, symfs), dwarf_(file_.dwarf() == nullptr ? nullptr : std::make_unique<Readers>(file_)) {}

std::string DebugInfo::SourceLine(uint64_t offset) {
  const uint64_t address = file_.AddressAt(offset);
  std::optional<Dwarf_Die> unit = dwarf_->index.UnitAt(address);
  if (!unit) return "";
  Dwarf_Line* const line = dwarf_getsrc_die(&*unit, address);
  const char* const file = dwarf_linesrc(line, nullptr, nullptr);
  int number = 0;
  if (file == nullptr || dwarf_lineno(line, &number) != 0) return "";
  const absl::string_view path = file;
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", number);
}

std::string DebugInfo::Inlined(uint64_t offset) {
  const uint64_t address = file_.AddressAt(offset);
  std::optional<Dwarf_Die> scope = dwarf_->index.FunctionAt(address);
  if (!scope) return "";
  std::vector<std::string> names;
  for (int depth = 0; scope && depth < kMaxDieDepth; ++depth) {
    Dwarf_Die outer = *scope;
    scope.reset();
    if (dwarf_tag(&outer) == DW_TAG_inlined_subroutine) {
      const std::string mangled(NameOf(outer, DW_AT_linkage_name));
      names.push_back(mangled.empty() ? std::string(NameOf(outer)) : Demangle(mangled, /*with_parameters=*/false));
    }
    ForEachChild(outer, [&](Dwarf_Die& child) {
      if (!scope && dwarf_haspc(&child, address) == 1) scope = child;
    });
  }
  return names.empty() ? "none" : absl::StrJoin(names.rbegin(), names.rend(), " < ");
}

DataAccess DebugInfo::GlobalAt(uint64_t offset) { return dwarf_->flow.OfGlobal({file_.AddressAt(offset), 0}, 0); }

DataAccess DebugInfo::AccessOf(uint64_t instruction_offset, Op op) {
  return dwarf_->flow.OfInstruction(file_.AddressAt(instruction_offset), op);
}

std::vector<const DataType*> DebugInfo::StructsNamed(absl::string_view name) {
  std::vector<const DataType*> structs;
  for (const Dwarf_Die& die : dwarf_->index.TypesNamed(name)) {
    const DataType& type = dwarf_->types.Get(die);
    if (type.kind() == DataType::Kind::kStruct) structs.push_back(&type);
  }
  return structs;
}

std::string DebugInfo::QualifiedName(const DataType& type) {
  const std::optional<Dwarf_Die>& die = type.die();
  return !die || NameOf(*die).empty() ? type.name() : dwarf_->index.QualifiedName(*die);
}

std::optional<MachineCode> DebugInfo::FunctionAround(uint64_t offset, uint64_t& first_offset) {
  constexpr uint64_t kMaxBytes = 4 << 20;  // No compiler makes a larger function, so such a symbol is damaged.
  const uint64_t address = file_.AddressAt(offset);
  const DebugFile::Symbol* symbol = address == 0 ? nullptr : file_.FunctionAround(address);
  if (symbol == nullptr || symbol->bytes > kMaxBytes) return std::nullopt;
  first_offset = offset - (address - symbol->address);
  const Bytes code = file_.Read(symbol->address, symbol->bytes);
  if (code.empty()) return std::nullopt;
  const GElf_Ehdr& header = file_.header();
  return MachineCode{
      header.e_machine, header.e_ident[EI_DATA] == ELFDATA2MSB, symbol->address, {code.begin(), code.end()}};
}

std::string DebugInfo::FunctionStartingAt(uint64_t address) {
  const std::span<const DebugFile::Symbol> symbols = file_.FunctionsStartingAt(address);
  return symbols.empty() ? "" : std::string(symbols.back().name);
}

}  // namespace memd
