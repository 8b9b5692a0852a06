// Measures and cuts printable UTF-8 by the columns that it takes on a terminal.

#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "base/short_name.h"

namespace memd {

size_t DisplayWidth(absl::string_view text);

// Exactly `width` columns: padded, or cut and marked with "~".
std::string Fit(absl::string_view text, size_t width, bool right_aligned);

// The same, but cut at the front: the end of a function's name says more than its namespaces do.
std::string FitKeepingEnd(absl::string_view text, size_t width);

}  // namespace memd
