// Measures and cuts printable UTF-8 by the columns that it takes on a terminal.

#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace memd {

size_t DisplayWidth(absl::string_view text);

// Exactly `width` columns: padded, or cut and marked with "~".
std::string Fit(absl::string_view text, size_t width, bool right_aligned);

// A function without its parameters, its return type and any anonymous namespace, which tables have no room for.
std::string ShortName(const std::string& symbol);

}  // namespace memd
