#pragma once

#include <string>

namespace memd {

// A C++ or Rust symbol as its author wrote it, without parameters, as perf prints it. Anything else is returned as is.
std::string Demangle(const std::string& symbol);

}  // namespace memd
