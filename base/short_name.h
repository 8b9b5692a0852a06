// Function names short enough for a table.

#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace memd {

// A demangled function without its parameters, return type, ABI tags and anonymous or inline namespaces. Long template
// arguments become "<...>". Any other name is returned as it is.
std::string ShortName(absl::string_view symbol);

}  // namespace memd
