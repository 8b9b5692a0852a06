// Finds functions, variables and types in a binary's DWARF. It reads a unit only when a question leads to it.

#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "client/debug/debug_file.h"
#include "client/debug/dies.h"

namespace memd {

class DwarfIndex {
 public:
  struct Placed {
    uint64_t begin;
    Dwarf_Die die;
  };

  // `file` must have DWARF, and outlive it.
  explicit DwarfIndex(DebugFile& file);

  // With split DWARF this is the skeleton, which has the line table.
  std::optional<Dwarf_Die> UnitAt(uint64_t address) const;
  std::optional<Dwarf_Die> FunctionAt(uint64_t address);
  // The last global or static variable that begins at or before `address`. It may also end before it.
  std::optional<Placed> VariableNear(uint64_t address);

  // Compilers describe many a C++ class in only one unit, and just declare it in the others.
  std::optional<Dwarf_Die> DefinitionOf(Dwarf_Die declaration, int nesting = 0);
  // The definitions of structs, and the typedefs, that have this name within any namespace. It reads all units.
  std::vector<Dwarf_Die> TypesNamed(absl::string_view name);

  // The namespaces, classes and functions around a DIE, from the outermost on.
  std::vector<Dwarf_Die> ScopesOf(Dwarf_Die die);
  std::string QualifiedName(Dwarf_Die die);
  // Whether it lies in a namespace such as `std`.
  bool IsInLibrary(Dwarf_Die die);

 private:
  // Most of a unit lies within classes and functions, and few questions need that part.
  enum class Depth : uint8_t { kUnread, kNamespaces, kAll };
  struct Unit {
    Dwarf_Die die;
    Depth read = Depth::kUnread;
  };
  template <typename Value>
  struct Range {
    uint64_t begin;
    Value value;
  };
  template <typename Value>
  using RangesByEnd = absl::btree_map<uint64_t, Range<Value>>;

  void Read(Unit& unit, Depth depth);
  void ReadScope(Dwarf_Die scope, Depth depth, int nesting);
  void Note(Dwarf_Die die, int tag);
  // Reads more units until `is_found`, and returns that.
  bool ReadUntil(Depth depth, absl::FunctionRef<bool()> is_found);
  // Reads the units that may have a variable at `address`, until one has, and returns whether one has.
  bool ReadVariableAt(uint64_t address, Depth depth);
  void ListMentions();
  // The next definition of a struct with this name among those that were read, after the `tried` first ones.
  std::optional<Dwarf_Die> NextDefinition(absl::string_view name, size_t tried);
  const std::vector<Dwarf_Die>& ChildrenOf(Dwarf_Die parent);

  DebugFile& file_;
  std::vector<Unit> units_;
  RangesByEnd<size_t> unit_ranges_;
  // Listed when a variable is first looked for: the addresses that units spell out, each with the unit's index, in
  // order; and the units that keep their addresses in a table instead.
  bool has_mentions_ = false;
  std::vector<std::pair<uint64_t, size_t>> mentions_;
  std::vector<size_t> unlisted_units_;

  RangesByEnd<Dwarf_Die> functions_;
  absl::btree_map<uint64_t, Dwarf_Die> variables_;  // By address.
  // Structs and typedefs, as they were read. Their names are slow to get, and so are left until a search needs them.
  std::deque<Dwarf_Die> structs_;
  std::deque<Dwarf_Die> typedefs_;
  size_t named_structs_ = 0;  // The definitions among so many of `structs_` are in `definitions_`.
  absl::flat_hash_map<absl::string_view, absl::InlinedVector<uint32_t, 4>> definitions_;  // Indexes into `structs_`.
  // These two go by a DIE's place in memory.
  absl::flat_hash_set<const void*> imported_units_;
  absl::node_hash_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace memd
