#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace memd {

// A C++ or Rust symbol as perf and c++filt print it. Anything else is returned as is.
std::string Demangle(absl::string_view symbol, bool with_parameters = true);
void AppendDemangled(absl::string_view symbol, bool with_parameters, std::string& out);

}  // namespace memd
