#include "client/debug/dwarf_index.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/debug/address_marks.h"
#include "client/debug/library_types.h"

namespace memd {
namespace {

// What the linker has discarded is left at address 0.
void Place(Dwarf_Die die, auto value, auto& ranges) {
  ForEachRange(die, [&](Interval range) {
    if (range.begin != 0 && range.begin < range.end) ranges.insert({range.end, {range.begin, value}});
  });
}

auto Find(const auto& ranges, uint64_t address) {
  const auto found = ranges.upper_bound(address);
  return found != ranges.end() && found->second.begin <= address ? std::optional(found->second.value) : std::nullopt;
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

// Empty for a mere declaration.
absl::string_view DefinedName(Dwarf_Die type) { return Has(type, DW_AT_declaration) ? "" : NameOf(type); }

// A function's static variable is `_ZZ4mainE5count` in C++, and `count.0` or `main.count` in C.
bool MayLieInFunction(absl::string_view symbol) {
  return absl::StartsWith(symbol, "_ZZ") || absl::StrContains(symbol, '.');
}

// Virtual tables, type information and guard variables have no DIE.
bool IsMadeByCompiler(absl::string_view symbol) {
  return absl::StartsWith(symbol, "_ZT") || absl::StartsWith(symbol, "_ZG");
}

}  // namespace

// It goes by the units' own ranges, since Clang writes no .debug_aranges.
DwarfIndex::DwarfIndex(DebugFile& file) : file_(file) {
  Dwarf_Die die;
  for (Dwarf_CU* each = nullptr; dwarf_get_units(file.dwarf(), each, &each, nullptr, nullptr, &die, nullptr) == 0;) {
    Place(die, units_.size(), unit_ranges_);
    units_.push_back({die});
  }
}

std::optional<Dwarf_Die> DwarfIndex::UnitAt(uint64_t address) const {
  const std::optional<size_t> unit = Find(unit_ranges_, address);
  return unit ? std::optional(units_[*unit].die) : std::nullopt;
}

std::optional<Dwarf_Die> DwarfIndex::FunctionAt(uint64_t address) {
  const std::optional<size_t> unit = Find(unit_ranges_, address);
  for (const Depth depth : {Depth::kNamespaces, Depth::kAll}) {
    if (unit && !Find(functions_, address)) Read(units_[*unit], depth);
  }
  return Find(functions_, address);
}

// The symbol table tells where the variable begins, and so when the search may stop.
std::optional<DwarfIndex::Placed> DwarfIndex::VariableNear(uint64_t address) {
  if (!file_.has_symbol_table()) {
    ReadUntil(Depth::kAll, [] { return false; });
  } else {
    const DebugFile::Symbol* symbol = file_.VariableAround(address);
    if (symbol == nullptr || IsMadeByCompiler(symbol->name)) return std::nullopt;
    const Depth depth = MayLieInFunction(symbol->name) ? Depth::kAll : Depth::kNamespaces;
    if (!ReadVariableAt(symbol->address, depth)) {  // The symbol may be for a part of the variable before it.
      const auto next = std::ranges::lower_bound(mentions_, std::pair(symbol->address, size_t{0}));
      if (next != mentions_.begin()) ReadVariableAt(next[-1].first, depth);
    }
  }
  auto after = variables_.upper_bound(address);
  if (after == variables_.begin()) return std::nullopt;
  --after;
  return Placed{after->first, after->second};
}

bool DwarfIndex::ReadVariableAt(uint64_t address, Depth depth) {
  const auto has_it = [&](size_t unit) {
    Read(units_[unit], depth);
    return variables_.contains(address);
  };
  if (variables_.contains(address)) return true;
  if (!std::exchange(has_mentions_, true)) ListMentions();
  // The code that uses a variable has usually been asked about already, so its unit comes first.
  const auto was_read_and_has_it = [&](size_t unit) { return units_[unit].read != Depth::kUnread && has_it(unit); };
  using Mention = std::pair<uint64_t, size_t>;
  return std::ranges::any_of(std::ranges::equal_range(mentions_, address, {}, &Mention::first), has_it,
                             &Mention::second) ||
         std::ranges::any_of(unlisted_units_, was_read_and_has_it) || std::ranges::any_of(unlisted_units_, has_it);
}

void DwarfIndex::ListMentions() {
  DwarfSections& sections = file_.sections();
  std::vector<Dwarf_Off> starts;  // Of the first units, which are those of .debug_info.
  for (size_t i = 0; i < units_.size(); ++i) {
    Dwarf_Die& die = units_[i].die;
    if (Has(die, DW_AT_addr_base) || Has(die, DW_AT_GNU_addr_base)) unlisted_units_.push_back(i);
    if (starts.size() == i && (i == 0 || dwarf_dieoffset(&die) > starts.back()))
      starts.push_back(dwarf_dieoffset(&die));
  }
  ForEachMarkedAddress(sections.Get(".debug_info"), DW_OP_addr, sections.address_bytes(), sections.order(),
                       [&](size_t offset, uint64_t address) {
                         if (file_.VariableAround(address) == nullptr) return;
                         const auto after = std::ranges::upper_bound(starts, offset);
                         if (after != starts.begin()) mentions_.emplace_back(address, after - starts.begin() - 1);
                       });
  std::ranges::sort(mentions_);
}

std::optional<Dwarf_Die> DwarfIndex::DefinitionOf(Dwarf_Die declaration, int nesting) {
  const absl::string_view name = NameOf(declaration);
  const std::string qualified = QualifiedName(declaration);
  std::optional<Dwarf_Die> found;
  size_t tried = 0;
  const auto is_found = [&] {
    for (std::optional<Dwarf_Die> each; !found && (each = NextDefinition(name, tried)); ++tried) {
      if (QualifiedName(*each) == qualified) found = each;
    }
    return found.has_value();
  };
  if (name.empty() || ReadUntil(Depth::kNamespaces, is_found)) return found;

  // A class within a class is defined where the outer one is.
  const std::vector<Dwarf_Die> scopes = ScopesOf(declaration);
  if (scopes.empty() || !IsStructTag(TagOf(scopes.back())) || nesting == kMaxDieDepth) return std::nullopt;
  if (const std::optional<Dwarf_Die> outer = DefinitionOf(scopes.back(), nesting + 1)) {
    ForEachChild(*outer, [&](Dwarf_Die& child) {
      if (IsStructTag(TagOf(child)) && !Has(child, DW_AT_declaration) && NameOf(child) == name) found = child;
    });
  }
  return found;
}

std::optional<Dwarf_Die> DwarfIndex::NextDefinition(absl::string_view name, size_t tried) {
  if (const auto named = definitions_.find(name); named != definitions_.end() && tried < named->second.size())
    return structs_[named->second[tried]];
  while (named_structs_ < structs_.size()) {
    const size_t index = named_structs_++;
    const absl::string_view own = DefinedName(structs_[index]);
    if (own.empty()) continue;
    definitions_[own].push_back(index);
    if (own == name) return structs_[index];
  }
  return std::nullopt;
}

std::vector<Dwarf_Die> DwarfIndex::TypesNamed(absl::string_view name) {
  std::vector<Dwarf_Die> found;
  size_t structs = 0;
  size_t typedefs = 0;
  const auto search = [&](const std::deque<Dwarf_Die>& dies, size_t& next) {
    for (; next < dies.size(); ++next) {
      if (DefinedName(dies[next]) == name) found.push_back(dies[next]);
    }
  };
  if (name.empty()) return found;
  ReadUntil(Depth::kNamespaces, [] { return false; });
  ReadUntil(Depth::kAll, [&] {
    search(structs_, structs);
    search(typedefs_, typedefs);
    return !found.empty();
  });
  return found;
}

// A DIE does not know its parent. But it lies after its parent and before that one's next sibling.
std::vector<Dwarf_Die> DwarfIndex::ScopesOf(Dwarf_Die die) {
  die = DieAt(die, DW_AT_specification).value_or(die);
  std::vector<Dwarf_Die> scopes;
  Dwarf_Die scope;
  if (dwarf_diecu(&die, &scope, nullptr, nullptr) == nullptr) return scopes;
  while (std::ssize(scopes) < kMaxDieDepth) {
    const std::vector<Dwarf_Die>& children = ChildrenOf(scope);
    const auto after = std::ranges::upper_bound(children, die.addr, std::less(), &Dwarf_Die::addr);
    if (after == children.begin() || after[-1].addr == die.addr) break;
    scope = scopes.emplace_back(after[-1]);
  }
  return scopes;
}

std::string DwarfIndex::QualifiedName(Dwarf_Die die) {
  std::string name;
  for (const Dwarf_Die& scope : ScopesOf(die)) {
    if (!NameOf(scope).empty()) absl::StrAppend(&name, NameOf(scope), "::");
  }
  return absl::StrCat(name, NameOf(die));
}

bool DwarfIndex::IsInLibrary(Dwarf_Die die) {
  const std::vector<Dwarf_Die> scopes = ScopesOf(die);
  return !scopes.empty() && TagOf(scopes[0]) == DW_TAG_namespace && IsLibraryNamespace(NameOf(scopes[0]));
}

void DwarfIndex::Read(Unit& unit, Depth depth) {
  if (unit.read >= depth) return;
  unit.read = depth;
  ReadScope(file_.ContentOf(unit.die), depth, 0);
}

void DwarfIndex::ReadScope(Dwarf_Die scope, Depth depth, int nesting) {
  if (nesting == kMaxDieDepth) return;
  ForEachChild(scope, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    Note(child, tag);
    const bool is_inner_scope = IsStructTag(tag) || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
    if (tag == DW_TAG_namespace || (depth == Depth::kAll && is_inner_scope)) ReadScope(child, depth, nesting + 1);
    // dwz moves what units have in common to units of its own, which may be in another file.
    const std::optional<Dwarf_Die> imported = tag == DW_TAG_imported_unit ? DieAt(child, DW_AT_import) : std::nullopt;
    if (imported && imported_units_.insert(imported->addr).second) ReadScope(*imported, depth, nesting + 1);
  });
}

void DwarfIndex::Note(Dwarf_Die die, int tag) {
  if (tag == DW_TAG_subprogram) {
    if (Has(die, DW_AT_low_pc) || Has(die, DW_AT_ranges)) Place(die, die, functions_);
  } else if (tag == DW_TAG_variable) {
    const uint64_t address = Has(die, DW_AT_location) ? AddressOfVariable(die) : 0;
    if (address != 0) variables_.insert({address, die});
  } else if (IsStructTag(tag) || tag == DW_TAG_typedef) {
    (tag == DW_TAG_typedef ? typedefs_ : structs_).push_back(die);
  }
}

bool DwarfIndex::ReadUntil(Depth depth, absl::FunctionRef<bool()> is_found) {
  if (is_found()) return true;
  for (Unit& unit : units_) {
    if (unit.read >= depth) continue;
    Read(unit, depth);
    if (is_found()) return true;
  }
  return false;
}

const std::vector<Dwarf_Die>& DwarfIndex::ChildrenOf(Dwarf_Die parent) {
  const auto [entry, is_new] = children_.try_emplace(parent.addr);
  std::vector<Dwarf_Die>& children = entry->second;
  if (is_new) ForEachChild(parent, [&](Dwarf_Die& child) { children.push_back(child); });
  return children;
}

}  // namespace memd
