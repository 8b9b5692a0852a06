#include "client/debug/data_type.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace memd {
namespace {

using Kind = DataType::Kind;
using Member = DataType::Member;

constexpr absl::string_view kUnnamed = "(unnamed)";
// No object is larger, and sums of such sizes cannot overflow.
constexpr uint64_t kMaxTypeBytes = uint64_t{1} << 47;
// Of any scalar, on the architectures that are supported.
constexpr uint64_t kMaxNaturalAlignment = 16;

bool IsQualifier(int tag) {
  return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
         tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type;
}

bool IsReference(int tag) { return tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type; }

// In C, two files may mean different things by one name.
bool HasOneDefinitionRule(int language) {
  return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 && language != DW_LANG_C11;
}

// 0 for an array without a length.
uint64_t ElementCount(Dwarf_Die array) {
  uint64_t count = 1;
  ForEachChild(array, [&](Dwarf_Die& dimension) {
    if (TagOf(dimension) != DW_TAG_subrange_type) return;
    const std::optional<uint64_t> last = NumberAt(dimension, DW_AT_upper_bound);
    count *= NumberAt(dimension, DW_AT_count).value_or(last ? *last + 1 : 0);
  });
  return count;
}

std::optional<Dwarf_Die> TemplateArgument(Dwarf_Die type, int index) {
  std::optional<Dwarf_Die> argument;
  ForEachChild(type, [&](Dwarf_Die& child) {
    if (TagOf(child) == DW_TAG_template_type_parameter && index-- == 0) argument = TypeOf(child);
  });
  return argument;
}

// Rust's tuple fields are `__0`, `__1` and so on.
std::string MemberName(Dwarf_Die member) {
  const absl::string_view name = NameOf(member);
  const bool is_numbered = absl::StartsWith(name, "__") && name.size() > 2 && absl::ascii_isdigit(name[2]);
  return std::string(is_numbered ? name.substr(2) : name);
}

void PlaceBitField(Dwarf_Die die, uint64_t bits, Member& member) {
  // Before version 5, DWARF counts from the top bit of the word, which on a little-endian machine is its last.
  const uint64_t word_bits = 8 * NumberAt(die, DW_AT_byte_size).value_or(member.bytes);
  const uint64_t first_bit =
      NumberAt(die, DW_AT_data_bit_offset)
          .value_or(8 * member.offset + word_bits - NumberAt(die, DW_AT_bit_offset).value_or(0) - bits);
  member.offset = first_bit / 8;
  member.bytes = (first_bit % 8 + bits + 7) / 8;
  member.kind = Member::kBitField;
}

// The one operand of an expression such as `DW_OP_constu 3`.
std::optional<uint64_t> VirtualTableIndex(Dwarf_Die function) {
  const std::span<const Dwarf_Op> location = ExpressionAt(function, DW_AT_vtable_elem_location);
  return location.size() == 1 && location[0].atom == DW_OP_constu ? std::optional(location[0].number) : std::nullopt;
}

uint64_t DeclaredAlignment(const std::optional<Dwarf_Die>& die) {
  return die ? std::clamp<uint64_t>(NumberAt(*die, DW_AT_alignment).value_or(1), 1, kMaxTypeBytes) : 1;
}

}  // namespace

const DataType& DataType::target() const {
  if (target_ == nullptr) target_ = die_ ? &table_->DeclaredFor(*die_) : &table_->void_;
  return *target_;
}

const DataType::Content& DataType::content() const {
  if (!content_) {
    content_ = Content{};  // Ends the recursion if a damaged struct contains itself.
    if (kind_ == Kind::kStruct) content_ = table_->ReadContent(*this);
  }
  return *content_;
}

std::span<const Member> DataType::members() const { return content().members; }
bool DataType::is_library() const { return content().is_library; }
LibraryRole::Kind DataType::role() const { return content().role; }
const DataType* DataType::element() const { return content().element; }
bool DataType::has_destructor() const { return content().has_destructor; }
bool DataType::is_open_ended() const { return kind_ == Kind::kArray ? bytes_ == 0 : content().is_open_ended; }

uint64_t DataType::alignment() const {
  if (kind_ == Kind::kArray) return target().alignment();
  if (kind_ == Kind::kStruct) return content().alignment;
  return bytes_ == 0 ? 1 : std::min(uint64_t{1} << std::countr_zero(bytes_), kMaxNaturalAlignment);
}

DataType& TypeTable::Add(Kind kind, std::string name, uint64_t bytes) {
  DataType& type = types_.emplace_back();
  type.table_ = this;
  type.kind_ = kind;
  type.is_named_ = !name.empty() && (kind == Kind::kStruct || kind == Kind::kScalar);
  type.name_ = name.empty() ? std::string(kUnnamed) : std::move(name);
  type.bytes_ = bytes <= kMaxTypeBytes ? bytes : 0;
  return type;
}

const DataType& TypeTable::Get(Dwarf_Die die) {
  if (const auto known = by_die_.find(die.addr); known != by_die_.end()) return *known->second;
  if (nesting_ >= kMaxDieDepth) return void_;
  ++nesting_;
  const DataType& type = Read(die);
  --nesting_;
  by_die_[die.addr] = &type;
  return type;
}

const DataType& TypeTable::DeclaredFor(Dwarf_Die die) {
  const std::optional<Dwarf_Die> type = TypeOf(die);
  return type ? Get(*type) : void_;
}

const DataType& TypeTable::Read(Dwarf_Die die) {
  const int tag = TagOf(die);
  if (const std::optional<Dwarf_Die> in_type_unit = DieAt(die, DW_AT_signature)) return Get(*in_type_unit);
  if (IsStructTag(tag)) return ReadStruct(die, "");
  if (IsQualifier(tag)) {
    // `typedef struct { ... } Name` is the only name that such a struct has.
    const std::optional<Dwarf_Die> inner = tag == DW_TAG_typedef ? TypeOf(die) : std::nullopt;
    if (inner && IsStructTag(TagOf(*inner)) && NameOf(*inner).empty() && !Has(*inner, DW_AT_signature))
      return ReadStruct(*inner, NameOf(die));
    return DeclaredFor(die);
  }
  DataType* type = nullptr;
  if (tag == DW_TAG_pointer_type || IsReference(tag)) {
    type = &Add(IsReference(tag) ? Kind::kReference : Kind::kPointer, DeclaredName(die), kPointerBytes);
  } else if (tag == DW_TAG_array_type) {
    const DataType& element = DeclaredFor(die);
    type = &Add(Kind::kArray, element.name() + "[]", ElementCount(die) * element.bytes());
    type->target_ = &element;
  } else if (tag == DW_TAG_subprogram || tag == DW_TAG_subroutine_type) {
    type = &Add(Kind::kFunction, "function", 0);
  } else {
    Dwarf_Word bytes = 0;
    if (dwarf_aggregate_size(&die, &bytes) != 0) return void_;
    type = &Add(Kind::kScalar, std::string(NameOf(die)), bytes);
  }
  type->die_ = die;
  return *type;
}

const DataType& TypeTable::ReadStruct(Dwarf_Die die, absl::string_view typedef_name) {
  if (Has(die, DW_AT_declaration)) {
    const std::optional<Dwarf_Die> defined =
        HasOneDefinitionRule(LanguageOf(die)) ? index_.DefinitionOf(die) : std::nullopt;
    return defined ? Get(*defined) : void_;
  }
  DataType& type = Add(Kind::kStruct, std::string(typedef_name.empty() ? NameOf(die) : typedef_name),
                       NumberAt(die, DW_AT_byte_size).value_or(0));
  type.die_ = die;
  return type;
}

DataType::Content TypeTable::ReadContent(const DataType& type) {
  DataType::Content content;
  if (!type.die_ || nesting_ >= kMaxDieDepth) return content;
  ++nesting_;
  const absl::Cleanup leave = [&] { --nesting_; };
  const Dwarf_Die die = *type.die_;
  std::vector<Member>& members = content.members;
  ReadMembers(die, content);
  std::ranges::stable_sort(members, {}, &Member::offset);

  content.is_library = index_.IsInLibrary(die) || (type.is_named_ && IsLibraryName(type.name()));
  content.is_library |=
      !members.empty() && std::ranges::all_of(members, [](const Member& each) { return IsReservedName(each.name); });
  if (content.is_library) {
    const LibraryRole role = RoleOfLibraryType(type.name());
    content.role = role.kind;
    if (const std::optional<Dwarf_Die> element = role.element < 0 ? std::nullopt : TemplateArgument(die, role.element))
      content.element = &Get(*element);
    if (role.kind == LibraryRole::kStorage && content.element != nullptr)
      members = {{"", content.element, 0, content.element->bytes()}};
  }

  content.alignment = DeclaredAlignment(die);
  bool is_packed = false;
  for (const Member& member : members) {
    const uint64_t alignment = member.type->alignment();
    is_packed |= (member.kind != Member::kBitField && member.offset % alignment != 0) || type.bytes() % alignment != 0;
    content.alignment = std::max({content.alignment, alignment, DeclaredAlignment(member.die)});
    content.has_destructor |= member.type->has_destructor();
  }
  if (is_packed) content.alignment = DeclaredAlignment(die);
  content.is_open_ended = !members.empty() && members.back().type->is_open_ended();
  return content;
}

void TypeTable::ReadMembers(Dwarf_Die parent, DataType::Content& content) {
  const bool is_tag = TagOf(parent) == DW_TAG_variant_part;
  ForEachChild(parent, [&](Dwarf_Die& child) {
    const int tag = TagOf(child);
    if (tag == DW_TAG_subprogram) content.has_destructor |= absl::StartsWith(NameOf(child), "~");
    if ((tag == DW_TAG_variant_part || tag == DW_TAG_variant) && nesting_ < kMaxDieDepth) {
      ++nesting_;
      ReadMembers(child, content);
      --nesting_;
    }
    if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || Has(child, DW_AT_declaration)) return;
    // A virtual base's place is computed at run time.
    const std::optional<uint64_t> offset = NumberAt(child, DW_AT_data_member_location);
    if (!offset && Has(child, DW_AT_data_member_location)) return;

    const DataType& type = DeclaredFor(child);
    Member member{is_tag ? "(tag)" : MemberName(child), &type, offset.value_or(0), type.bytes(), Member::kPlain, child};
    if (tag == DW_TAG_inheritance) member.kind = Member::kBase;
    if (absl::StartsWith(member.name, "_vptr")) {
      member.name = "(vptr)";
      member.kind = Member::kVirtualTable;
    }
    if (const std::optional<uint64_t> bits = NumberAt(child, DW_AT_bit_size)) PlaceBitField(child, *bits, member);
    const bool is_empty = type.kind() == Kind::kStruct && type.members().empty() && type.bytes() <= 1;
    content.has_destructor |= is_empty && type.has_destructor();
    if (!is_empty && member.offset <= kMaxTypeBytes && member.bytes <= kMaxTypeBytes)
      content.members.push_back(std::move(member));
  });
}

const DataType& TypeTable::PointerTo(const DataType& target) {
  const DataType*& known = made_up_[{Kind::kPointer, &target, nullptr}];
  if (known != nullptr) return *known;
  DataType& pointer = Add(Kind::kPointer, target.name() + "*", kPointerBytes);
  pointer.target_ = &target;
  return *(known = &pointer);
}

const DataType& TypeTable::NodeOf(const DataType& links, const DataType& element) {
  const MadeUpKey key{Kind::kStruct, &links, &element};
  if (const auto known = made_up_.find(key); known != made_up_.end()) return *known->second;
  const uint64_t offset = (links.bytes() + element.alignment() - 1) / element.alignment() * element.alignment();
  DataType& node = Add(Kind::kStruct, absl::StrCat(links.name(), "<", element.name(), ">"), offset + element.bytes());
  node.content_ = {.members = {{"", &links, 0, links.bytes(), Member::kBase}, {"", &element, offset, element.bytes()}},
                   .is_library = true,
                   .role = LibraryRole::kNode,
                   .element = &element};
  return *(made_up_[key] = &node);
}

const DataType& TypeTable::VirtualTableOf(const DataType& type) {
  const MadeUpKey key{Kind::kStruct, &type, nullptr};
  if (const auto known = made_up_.find(key); known != made_up_.end()) return *known->second;
  std::vector<Member> entries;
  AddVirtualFunctions(type, entries);
  std::ranges::sort(entries, {}, &Member::offset);
  DataType& table =
      Add(Kind::kStruct, "vtable for " + type.name(), entries.empty() ? 0 : entries.back().offset + kPointerBytes);
  table.content_ = {.members = std::move(entries), .is_library = true};
  return *(made_up_[key] = &table);
}

// A class shares its table with its first base, whose functions it may override.
void TypeTable::AddVirtualFunctions(const DataType& type, std::vector<Member>& entries) {
  constexpr uint64_t kMaxIndex = 1 << 16;  // Far more functions than any class has.
  const DataType* each = &type;
  for (int depth = 0; depth < kMaxDieDepth && each->die_; ++depth) {
    ForEachChild(*each->die_, [&](Dwarf_Die& child) {
      const std::optional<uint64_t> index = TagOf(child) == DW_TAG_subprogram ? VirtualTableIndex(child) : std::nullopt;
      if (!index || *index > kMaxIndex || absl::StartsWith(NameOf(child), "~")) return;
      if (std::ranges::count(entries, *index * kPointerBytes, &Member::offset) == 0)
        entries.push_back({std::string(NameOf(child)), &PointerTo(Get(child)), *index * kPointerBytes, kPointerBytes});
    });
    if (each->members().empty() || each->members()[0].kind != Member::kBase) break;
    each = each->members()[0].type;
  }
}

std::string DeclaredName(Dwarf_Die type) {
  std::string suffix;
  for (int depth = 0; depth < kMaxDieDepth; ++depth) {
    type = DieAt(type, DW_AT_signature).value_or(type);
    const int tag = TagOf(type);
    if (const absl::string_view name = NameOf(type); !name.empty()) return absl::StrCat(name, suffix);
    if (tag == DW_TAG_subroutine_type) return "function" + suffix;
    if (IsStructTag(tag)) break;
    if (tag == DW_TAG_array_type) suffix.insert(0, "[]");
    if (tag == DW_TAG_pointer_type || IsReference(tag)) suffix.insert(0, "*");
    const std::optional<Dwarf_Die> inner = TypeOf(type);
    if (!inner) return "void" + suffix;
    type = *inner;
  }
  return absl::StrCat(kUnnamed, suffix);
}

}  // namespace memd
