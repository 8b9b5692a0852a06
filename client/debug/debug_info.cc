#include "client/debug/debug_info.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/demangle.h"

namespace memd {
namespace {

// "order.cc:12"
std::string LineText(absl::string_view path, uint64_t line) {
  return absl::StrCat(path.substr(path.rfind('/') + 1), ":", line);
}

// The calls that were inlined at `address`, from the outermost on.
std::vector<Dwarf_Die> InlinedCallsAt(Dwarf_Die function, uint64_t address) {
  std::vector<Dwarf_Die> calls;
  std::optional<Dwarf_Die> scope = function;
  for (int depth = 0; scope && depth < kMaxDieDepth; ++depth) {
    const Dwarf_Die outer = *std::exchange(scope, std::nullopt);
    if (TagOf(outer) == DW_TAG_inlined_subroutine) calls.push_back(outer);
    ForEachChild(outer, [&](Dwarf_Die& child) {
      if (!scope && dwarf_haspc(&child, address) == 1) scope = child;
    });
  }
  return calls;
}

}  // namespace

DebugInfo::DebugInfo(const std::string& identity, const std::string& symfs) : file_(identity, symfs) {}

LineTables& DebugInfo::lines() { return lines_ ? *lines_ : lines_.emplace(file_.sections()); }
DebugInfo::Readers& DebugInfo::readers() { return readers_ ? *readers_ : readers_.emplace(file_); }

std::string DebugInfo::SourceLine(uint64_t offset) {
  const std::optional<LineTables::Line> line = lines().Find(file_.AddressAt(offset));
  return line ? LineText(line->path, line->number) : "";
}

std::string DebugInfo::OwnSourceLine(uint64_t offset) {
  const uint64_t address = file_.AddressAt(offset);
  const std::optional<Dwarf_Die> function = readers().index.FunctionAt(address);
  std::vector<Dwarf_Die> calls = function ? InlinedCallsAt(*function, address) : std::vector<Dwarf_Die>();
  std::optional<Dwarf_Die> into_library;
  for (; !calls.empty() && readers().index.IsInLibrary(OriginOf(calls.back())); calls.pop_back())
    into_library = calls.back();
  const std::optional<Dwarf_Die> unit = readers().index.UnitAt(address);
  const std::optional<uint64_t> table = unit ? NumberAt(*unit, DW_AT_stmt_list) : std::nullopt;
  if (!into_library || !table) return SourceLine(offset);
  const absl::string_view path = lines().PathOf(*table, NumberAt(*into_library, DW_AT_call_file).value_or(0));
  const std::optional<uint64_t> line = NumberAt(*into_library, DW_AT_call_line);
  return !path.empty() && line ? LineText(path, *line) : SourceLine(offset);
}

std::string DebugInfo::Inlined(uint64_t offset) {
  const uint64_t address = file_.AddressAt(offset);
  const std::optional<Dwarf_Die> function = readers().index.FunctionAt(address);
  if (!function) return "";
  std::vector<std::string> names;
  for (const Dwarf_Die& call : InlinedCallsAt(*function, address)) {
    const std::string mangled(NameOf(call, DW_AT_linkage_name));
    names.push_back(mangled.empty() ? std::string(NameOf(call)) : Demangle(mangled, /*with_parameters=*/false));
  }
  return names.empty() ? "none" : absl::StrJoin(names.rbegin(), names.rend(), " < ");
}

DataAccess DebugInfo::GlobalAt(uint64_t offset) { return readers().flow.OfGlobal({file_.AddressAt(offset), 0}, 0); }

void DebugInfo::Expect(uint64_t instruction_offset) { readers().flow.Expect(file_.AddressAt(instruction_offset)); }

DataAccess DebugInfo::AccessOf(uint64_t instruction_offset, Op op) {
  return readers().flow.OfInstruction(file_.AddressAt(instruction_offset), op);
}

std::vector<const DataType*> DebugInfo::StructsNamed(absl::string_view name) {
  std::vector<const DataType*> structs;
  for (const Dwarf_Die& die : readers().index.TypesNamed(name)) {
    const DataType& type = readers().types.Get(die);
    if (type.kind() == DataType::Kind::kStruct) structs.push_back(&type);
  }
  return structs;
}

std::string DebugInfo::QualifiedName(const DataType& type) {
  const std::optional<Dwarf_Die>& die = type.die();
  return !die || NameOf(*die).empty() ? type.name() : readers().index.QualifiedName(*die);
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
