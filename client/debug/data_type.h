// A program's types, without their typedefs and qualifiers. Each part is read from DWARF when it is first needed.

#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "client/debug/dwarf_index.h"
#include "client/debug/library_types.h"

namespace memd {

inline constexpr uint64_t kPointerBytes = 8;

class TypeTable;

class DataType {
 public:
  enum class Kind : uint8_t {
    kVoid,  // Also a struct that is only declared.
    kScalar,
    kPointer,
    kReference,
    kArray,
    kStruct,  // Also a class, a union, or a Rust enum.
    kFunction,
  };

  struct Member {
    enum Kind : uint8_t { kPlain, kBitField, kBase, kVirtualTable };

    std::string name;  // Empty for a base class or an anonymous union.
    const DataType* type;
    uint64_t offset;
    uint64_t bytes;  // For a bit field, the bytes that hold its bits.
    Kind kind = kPlain;
    std::optional<Dwarf_Die> die = {};
  };

  Kind kind() const { return kind_; }
  bool is_pointer() const { return kind_ == Kind::kPointer || kind_ == Kind::kReference; }
  // Without its namespace.
  const std::string& name() const { return name_; }
  uint64_t bytes() const { return bytes_; }
  const std::optional<Dwarf_Die>& die() const { return die_; }

  // What a pointer leads to, an array holds, or a function returns.
  const DataType& target() const;
  // By offset. The members of a union, and the variants of an enum, overlap.
  std::span<const Member> members() const;
  uint64_t alignment() const;
  // Whether it may go on beyond bytes(): an array with no length, or a struct that ends in one.
  bool is_open_ended() const;
  // Whether the C++ ABI returns it in memory, however small it is.
  bool has_destructor() const;

  // These three are for structs.
  bool is_library() const;
  LibraryRole::Kind role() const;
  // The type of a library container's elements, or null.
  const DataType* element() const;

  // Each unit has its own description of a type.
  bool IsSame(const DataType& other) const {
    return this == &other || (kind_ == other.kind_ && bytes_ == other.bytes_ && is_named_ && name_ == other.name_);
  }

 private:
  friend class TypeTable;

  // What takes a look at a struct's members or scopes.
  struct Content {
    std::vector<Member> members = {};
    bool is_library = false;
    LibraryRole::Kind role = LibraryRole::kNone;
    const DataType* element = nullptr;
    uint64_t alignment = 1;
    bool has_destructor = false;
    bool is_open_ended = false;
  };

  const Content& content() const;

  TypeTable* table_ = nullptr;
  Kind kind_ = Kind::kVoid;
  std::string name_ = "void";
  bool is_named_ = false;
  uint64_t bytes_ = 0;
  std::optional<Dwarf_Die> die_;
  mutable const DataType* target_ = nullptr;
  mutable std::optional<Content> content_;
};

// Owns the types of one binary.
class TypeTable {
 public:
  // `index` must outlive it.
  explicit TypeTable(DwarfIndex& index) : index_(index) {}
  TypeTable(const TypeTable&) = delete;

  // Of the DIE of a type or a function.
  const DataType& Get(Dwarf_Die die);
  // The type that a variable, member or pointer is declared with.
  const DataType& DeclaredFor(Dwarf_Die die);

  // These three make up types that DWARF lacks.
  const DataType& PointerTo(const DataType& target);
  // A container's node: its links, and then its element.
  const DataType& NodeOf(const DataType& links, const DataType& element);
  // With a pointer to each virtual function of the class.
  const DataType& VirtualTableOf(const DataType& type);

 private:
  friend class DataType;
  using MadeUpKey = std::tuple<DataType::Kind, const DataType*, const DataType*>;

  DataType& Add(DataType::Kind kind, std::string name, uint64_t bytes);
  const DataType& Read(Dwarf_Die die);
  const DataType& ReadStruct(Dwarf_Die die, absl::string_view typedef_name);
  DataType::Content ReadContent(const DataType& type);
  void ReadMembers(Dwarf_Die parent, DataType::Content& content);
  void AddVirtualFunctions(const DataType& type, std::vector<DataType::Member>& entries);

  DwarfIndex& index_;
  std::deque<DataType> types_;
  const DataType& void_ = Add(DataType::Kind::kVoid, "void", 0);
  absl::flat_hash_map<const void*, const DataType*> by_die_;
  absl::flat_hash_map<MadeUpKey, const DataType*> made_up_;
  int nesting_ = 0;  // Of the types that are being read. A damaged file can nest them without end.
};

// As it is declared, with typedefs but without qualifiers: "Stats*[]".
std::string DeclaredName(Dwarf_Die type);

}  // namespace memd
