// Names in a sentence.

#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace memd {

// "a", "a and b", "a, b and c", "a, b, c and 4 more"
std::string ListText(const std::vector<std::string>& names, size_t most = 3);

}  // namespace memd
