// What the standard libraries of C++, Rust and Go mean by their types, beyond what DWARF says.

#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace memd {

struct LibraryRole {
  enum Kind : uint8_t {
    kNone,
    kArray,     // It only wraps an array.
    kStorage,   // Its bytes hold an element, though they are declared as characters.
    kNode,      // It is made of links and an element.
    kSequence,  // Its pointers lead into an array.
    kErased,    // The same, but they are declared as pointers to bytes, and lead to elements.
    kPastEnd,   // Its pointer leads to the end of an element.
    kLinked,    // Its pointers are declared to lead to links, and lead to whole nodes.
    kLinks,     // The start of a node.
  };

  Kind kind = kNone;
  int element = -1;  // Which of its template arguments is the element's type, if that is needed.
};

// `name` has no namespace.
LibraryRole RoleOfLibraryType(absl::string_view name);

// Of the outermost namespace or crate.
bool IsLibraryNamespace(absl::string_view name);

// For a type outside any namespace: Rust's tuples and slices, and the types of Go's runtime.
bool IsLibraryName(absl::string_view name);

// C reserves such names as `__data` and `_M_start` for its library.
bool IsReservedName(absl::string_view name);

}  // namespace memd
