// What the views' cells have in common. An empty cell is unknown.

#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/render/numbers.h"
#include "client/render/text.h"

namespace memd {

using Cells = std::vector<std::string>;

inline std::string PercentText(double percent, bool is_known = true) { return is_known ? Tenths(percent) + "%" : ""; }
inline std::string Whole(double number, bool is_known = true) {
  return is_known ? absl::StrFormat("%.0f", number) : "";
}

}  // namespace memd
