#include "client/debug/library_types.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace memd {
namespace {

using enum LibraryRole::Kind;

// By the start of the name.
constexpr std::pair<absl::string_view, LibraryRole> kRoles[] = {
    // libstdc++ and libc++
    {"array<", {kArray}},
    {"vector<", {kSequence}},
    {"_Vector_", {kSequence}},
    {"span<", {kSequence}},
    {"__normal_iterator<", {kSequence}},
    {"__wrap_iter<", {kSequence}},
    {"_Deque_", {kSequence}},
    {"basic_string<", {kSequence}},
    {"basic_string_view<", {kSequence}},
    {"__aligned_buffer<", {kStorage, 0}},
    {"__aligned_membuf<", {kStorage, 0}},
    {"_Hashtable<", {kLinked, 1}},
    {"_Node_iterator_base<", {kLinked, 0}},
    {"_Hash_node<", {kNode, 0}},
    {"_Hash_node_value", {kNode}},
    {"_Hash_node_base", {kLinks}},
    {"_Rb_tree<", {kLinked, 1}},
    {"_Rb_tree_iterator<", {kLinked, 0}},
    {"_Rb_tree_const_iterator<", {kLinked, 0}},
    {"_Rb_tree_node<", {kNode, 0}},
    {"_Rb_tree_node_base", {kLinks}},
    {"_List_base<", {kLinked, 0}},
    {"_List_iterator<", {kLinked, 0}},
    {"_List_const_iterator<", {kLinked, 0}},
    {"_List_node<", {kNode, 0}},
    {"_List_node_base", {kLinks}},
    {"_Fwd_list_base<", {kLinked, 0}},
    {"_Fwd_list_iterator<", {kLinked, 0}},
    {"_Fwd_list_const_iterator<", {kLinked, 0}},
    {"_Fwd_list_node<", {kNode, 0}},
    {"_Fwd_list_node_base", {kLinks}},
    // Abseil
    {"Span<", {kSequence}},
    // Rust
    {"RawVec<", {kErased, 0}},
    {"Bucket<", {kPastEnd}},
    {"&[", {kSequence}},
    {"&mut [", {kSequence}},
    {"alloc::boxed::Box<[", {kSequence}},
    // Go
    {"[]", {kSequence}},
};

constexpr absl::string_view kNamespaces[] = {"std",   "__gnu_cxx", "__cxxabiv1", "absl",     "boost",
                                             "folly", "core",      "alloc",      "hashbrown"};

constexpr absl::string_view kNameStarts[] = {"(",      "&",     "*",     "alloc::",  "[]",       "hash<",    "bucket<",
                                             "hchan<", "sync.", "sync/", "runtime.", "runtime/", "internal/"};

}  // namespace

LibraryRole RoleOfLibraryType(absl::string_view name) {
  const auto* found =
      std::ranges::find_if(kRoles, [&](const auto& each) { return absl::StartsWith(name, each.first); });
  return found == std::end(kRoles) ? LibraryRole{} : found->second;
}

bool IsLibraryNamespace(absl::string_view name) { return std::ranges::count(kNamespaces, name) > 0; }

bool IsLibraryName(absl::string_view name) {
  return std::ranges::any_of(kNameStarts, [&](absl::string_view start) { return absl::StartsWith(name, start); });
}

bool IsReservedName(absl::string_view name) {
  return name.size() > 1 && name[0] == '_' && (name[1] == '_' || absl::ascii_isupper(name[1]));
}

}  // namespace memd
