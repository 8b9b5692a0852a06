#pragma once

#include <string>

namespace memd {

// A C++ or Rust symbol as perf and c++filt print it. Anything else is returned as is.
std::string Demangle(const std::string& symbol, bool with_parameters = true);

}  // namespace memd
