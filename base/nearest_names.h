// Finds what the user may have meant by a name that matches nothing.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace memd {

// Up to `limit` of `names`: those that contain `typed`, or failing that those that do after the fewest edits.
// Case is ignored, and names that are equally near keep their order.
std::vector<std::string> NearestNames(absl::string_view typed, std::span<const std::string> names, size_t limit);

}  // namespace memd
